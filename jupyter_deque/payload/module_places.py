"""A place in a module, by a name that no variable can have: `config:LIMIT`, `lib:Class.method` or `lib:TABLE['key']`.

One that ends in `[...]` is for an object that was changed within, and that others may hold too.
"""

from __future__ import annotations

import ast
import functools
import glob
import os
import sys
import types
from contextlib import suppress
from typing import Any

from .reducers import REPLACED_BUILTINS

WITHIN = "[...]"
Step = Any
"""The name of an attribute, or the key of an item in a list of one."""
_PLAIN_MAKERS: tuple[Any, ...] = (object.__new__, types.SimpleNamespace.__new__)
"""What these make has all its state in attributes."""
_DEQUES = ("jupyter_deque", "deque_", "cloudpickle", "sitecustomize", "__main__", "__mp_main__")
GONE: Any = ...
"""The value of a place that has been deleted. It loads as itself in any process."""


def is_place(name: str) -> bool:
    return ":" in name


def is_a_cache(place: str) -> bool:
    """Most likely, such as a connection that its module makes on first use."""
    return place.partition(":")[2].startswith("_")


def module_of(place: str) -> str:
    return place.partition(":")[0]


def place_of(module: str, steps: list[Step]) -> str:
    return f"{module}:" + "".join(f".{step}" if isinstance(step, str) else repr(step) for step in steps)[1:]


def chain_of(node: ast.expr) -> tuple[str, list[Step], bool]:
    """The name that it starts from, if any, and its steps. Also whether those are all: they end at a computed one."""
    if isinstance(node, ast.Name):
        return node.id, [], True
    if not isinstance(node, (ast.Attribute, ast.Subscript)):
        return "", [], False
    root, steps, is_whole = chain_of(node.value)
    if is_whole and isinstance(node, ast.Attribute):
        return root, [*steps, node.attr], True
    if is_whole and isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return root, [*steps, [node.slice.value]], True
    return root, steps, False


def part_of(holder: Any, step: Step) -> Any:
    """Of a class, as it was written there, such as a `staticmethod`."""
    try:
        if not isinstance(step, str):
            return holder[step[0]] if not isinstance(holder, dict) or step[0] in holder else GONE
        return vars(holder)[step] if isinstance(holder, type) and step in vars(holder) else getattr(holder, step)
    except Exception:  # a property's own code has run
        return GONE


@functools.cache
def _steps_of(place: str) -> list[Step]:
    root, steps, _ = chain_of(ast.parse(place.partition(":")[2].removesuffix(WITHIN), mode="eval").body)
    return [root, *steps]


def read(place: str) -> Any:
    return functools.reduce(part_of, _steps_of(place), sys.modules.get(module_of(place), GONE))


def write(place: str, value: Any, *, is_held: bool) -> None:
    """`is_held` says that a variable holds `value`, so that the module must have this very object."""
    *steps, last = _steps_of(place)
    holder: Any = functools.reduce(part_of, steps, sys.modules[module_of(place)])
    if holder is GONE:
        raise LookupError("its module has no such part here")
    old = part_of(holder, last)
    if old is value or (place.endswith(WITHIN) and _fill(old, value) and not is_held):
        return
    if type(old) is types.BuiltinFunctionType:
        REPLACED_BUILTINS[old.__module__, old.__name__] = old
    if isinstance(last, str) and value is GONE:
        delattr(holder, last)
    elif isinstance(last, str):
        setattr(holder, last, value)
    elif value is GONE:
        del holder[last[0]]
    else:
        holder[last[0]] = value


def _fill(old: Any, new: Any) -> bool:
    """For those who hold the old one, as the default of an argument does. False if it can't be filled."""
    kind: Any = type(old)
    if kind is not type(new):
        return False
    if isinstance(old, list):
        old[:] = new
    elif isinstance(old, (dict, set)):
        old.clear()
        old.update(new)
    elif not kind.__dictoffset__ or kind.__new__ not in _PLAIN_MAKERS:
        return False
    with suppress(TypeError):  # it has no attributes
        if (own := vars(old)) is not old:
            own.clear()
            own.update(vars(new))
    return True


def is_deques(module: str) -> bool:
    return module.startswith(_DEQUES)


def is_own_path(path: str) -> bool:
    """As opposed to Python's, and what is installed."""
    pythons = (f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix))  # a project may lie in /usr/src
    return not path.startswith(tuple(pythons)) and "-packages" not in path


def is_own(module: str, file: object) -> bool:
    """Whether that module, with that file, is of the user's project."""
    if not isinstance(file, str) or not file.endswith(".py") or is_deques(module) or not is_own_path(file):
        return False
    depth = module.count(".") + 1 + file.endswith("__init__.py")
    return not _is_installed_in(file.rsplit(os.sep, depth)[0], module.partition(".")[0])


@functools.cache
def _is_installed_in(folder: str, package: str) -> bool:
    """As after `pip install --target`."""
    for record in glob.glob(f"{glob.escape(folder)}/*.dist-info/RECORD"):
        with suppress(OSError), open(record, errors="replace") as file:
            if any(line.startswith((f"{package}/", f"{package}.py")) for line in file):
                return True
    return False
