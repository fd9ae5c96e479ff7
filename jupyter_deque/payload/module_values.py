"""The values that a module holds, and how to tell whether one has changed."""

from __future__ import annotations

import enum
import logging
import os
import pickle
import re
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .cell_changes import Variables
from .credentials import NAMES_A_CREDENTIAL, PASSWORD_IN_URL
from .masking import own_secrets
from .pickling import pack_plain
from .pieces import digest_of
from .secret_texts import SHORTEST_CHARS
from .watch import Unwatched, Watch

CONSTANTS = (str, bytes, int, float, complex, type(None), enum.Enum, os.PathLike, re.Pattern)
CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, logging.Logger)


class Measured(NamedTuple):
    value: Any
    fingerprint: object
    size: int


def has_state(value: Any) -> bool:
    """Of its own, as opposed to a constant, code, or what belongs to the process."""
    kind = type(value)
    if issubclass(kind, CONSTANTS + CODE) or hasattr(kind, "__get__"):
        return False
    is_shared = any(value is one for one in (os.environ, sys.path, sys.modules, sys.argv, sys.stdout, sys.stderr))
    return not is_shared and kind.__module__ not in ("typing", "__future__", "matplotlib")


def parts_of(value: Any) -> list[tuple[Any, Any]]:
    if issubclass(type(value), dict):
        return list(dict.items(value))
    if type(value) in (list, tuple, set):
        return list(enumerate(value))
    with suppress(Exception):  # it has no attributes
        return list(object.__getattribute__(value, "__dict__").items())
    return []


def measure(value: Any, watch: Watch | None = None) -> Measured:
    if not has_state(value):
        return Measured(value, None, 0)
    with suppress(pickle.PicklingError, RecursionError):
        return Measured(value, digest_of(data := pack_plain(value)), len(data))
    packing = Variables(vars(sys.modules["__main__"]), watch=watch or Unwatched())
    packing.add_value("", value)
    if fingerprint := packing.fingerprint(""):
        return Measured(value, fingerprint, packing.size([""]))
    outline = [(key, part if type(part) in CONSTANTS else id(part)) for key, part in parts_of(value)]
    return Measured(value, repr(outline), 0)


def places_in(module: str) -> Iterator[tuple[str, Any]]:
    """Its globals, and the attributes of its classes."""
    for name, value in parts_of(sys.modules.get(module)):
        is_submodule = f"{module}.{name}" in sys.modules and issubclass(type(value), types.ModuleType)
        if not name.isidentifier() or name.startswith("__") or is_submodule:
            continue
        yield f"{module}:{name}", value
        if issubclass(type(value), type) and value.__module__ == module and not issubclass(value, enum.Enum):
            for attribute, part in list(vars(value).items()):
                if attribute.isidentifier() and not attribute.startswith(("__", "_abc_")):
                    yield f"{module}:{name}.{attribute}", part


def holds_a_credential(name: object, value: Any, known: list[str], depth: int = 3) -> bool:
    """Other than a job's secret, for which a save has its name. A tokenizer's "<|token|>" is none."""
    if type(value) is not str:
        parts = parts_of(value)[:1000] if depth and has_state(value) else []
        return any(holds_a_credential(key, part, known, depth - 1) for key, part in parts)
    for secret in own_secrets().values():
        value = value.replace(secret, "") if len(secret) >= SHORTEST_CHARS else value
    is_named = isinstance(name, str) and re.search(NAMES_A_CREDENTIAL, re.sub(r"\W+", "_", name))
    if is_named and len(value) >= SHORTEST_CHARS and value[0] not in "<[/":
        return True
    return bool(re.search(PASSWORD_IN_URL, value)) or any(secret in value for secret in known)
