"""What the user has changed in imported modules. Each such place travels as one more variable.

A module of the user's project is compared with how its import left it, since what the import works out, such as a
device, is true of one process alone. For a library, the user's code tells what it changes.
"""

from __future__ import annotations

import enum
import logging
import os
import pickle
import re
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from . import environment, imports, module_edits, module_places
from .cell_changes import Variables
from .credentials import NAMES_A_CREDENTIAL, PASSWORD_IN_URL
from .masking import own_secrets
from .module_places import WITHIN, is_own, is_place, module_of
from .pickling import Namespace, pack_plain
from .pieces import digest_of
from .secret_texts import SHORTEST_CHARS
from .variables import as_typed, in_words
from .watch import Unwatched, Watch

UNKNOWN_STATE = "Deque does not know that library's settings"
_CONSTANTS = (str, bytes, int, float, complex, type(None), enum.Enum, os.PathLike, re.Pattern)
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, logging.Logger)


class _First(NamedTuple):
    """A place, as the import left it."""

    value: Any
    fingerprint: object
    size: int


def _has_state(value: Any) -> bool:
    """Of its own, as opposed to a constant, code, or what belongs to the process."""
    kind = type(value)
    if issubclass(kind, _CONSTANTS + _CODE) or hasattr(kind, "__get__"):
        return False
    is_shared = any(value is one for one in (os.environ, sys.path, sys.modules, sys.argv, sys.stdout, sys.stderr))
    return not is_shared and kind.__module__ not in ("typing", "__future__", "matplotlib")


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if issubclass(type(value), dict):
        return list(dict.items(value))
    if type(value) in (list, tuple, set):
        return list(enumerate(value))
    with suppress(Exception):  # it has no attributes
        return list(object.__getattribute__(value, "__dict__").items())
    return []


def _measure(value: Any, watch: Watch | None = None) -> _First:
    if not _has_state(value):
        return _First(value, None, 0)
    with suppress(pickle.PicklingError, RecursionError):
        return _First(value, digest_of(data := pack_plain(value)), len(data))
    packing = Variables(vars(sys.modules["__main__"]), watch=watch or Unwatched())
    packing.add_value("", value)
    if fingerprint := packing.fingerprint(""):
        return _First(value, fingerprint, packing.size([""]))
    outline = [(key, part if type(part) in _CONSTANTS else id(part)) for key, part in _parts(value)]
    return _First(value, repr(outline), 0)


def _places_in(module: str) -> Iterator[tuple[str, Any]]:
    """Its globals, and the attributes of its classes."""
    for name, value in _parts(sys.modules.get(module)):
        is_submodule = f"{module}.{name}" in sys.modules and issubclass(type(value), types.ModuleType)
        if not name.isidentifier() or name.startswith("__") or is_submodule:
            continue
        yield f"{module}:{name}", value
        if issubclass(type(value), type) and value.__module__ == module and not issubclass(value, enum.Enum):
            for attribute, part in list(vars(value).items()):
                if attribute.isidentifier() and not attribute.startswith(("__", "_abc_")):
                    yield f"{module}:{name}.{attribute}", part


class ModuleChanges:
    def __init__(self) -> None:
        self._first: dict[str, dict[str, _First]] = {}  # by module of the project's, and place
        self._in_libraries: Namespace = {}  # the places there that the project's modules may assign
        self._known: dict[str, str] = {}
        """Each place that has ever differed, by its name without `WITHIN`. So a change back travels too."""
        self._waiting: dict[str, tuple[Any, bool]] = {}  # until their modules are imported
        self._importing: list[str] = []
        self._imported: list[str] = []
        self._is_started = False
        self.sources: dict[str, str] = {}
        """A digest of each of the project's files, as it was imported."""

    def start(self) -> None:
        """As early as can be. Of a module that is loaded already, only its text tells what has changed."""
        if self._is_started:
            return
        self._is_started = True
        imports.around_imports(is_own, self._import)
        for name, module in list(sys.modules.items()):
            if is_own(name, dict(_parts(module)).get("__file__")):
                self._note_first(name)
                with suppress(SyntaxError, ValueError):
                    self._note_earlier_changes(name, _source_of(name))

    @contextmanager
    def _import(self, module: str) -> Iterator[None]:
        """Or reload. An import has ended when the outermost has, since one module may set up another."""
        if module in self._first:
            self._known = {key: place for key, place in self._known.items() if module_of(place) != module}
        self._importing.append(module)
        try:
            yield
            self._imported.append(module)
        finally:
            self._importing.pop()
            while self._imported and not self._importing:
                self._note_first(self._imported.pop())

    def _note_first(self, module: str) -> None:
        self._first[module] = {place: _measure(value) for place, value in _places_in(module)}
        self.sources[module] = digest_of((source := _source_of(module)).encode())
        for place in module_edits.assigned_in_modules(source, dict(_parts(sys.modules.get(module)))):
            if module_of(place) not in self._first and place not in self._known:
                self._in_libraries[place] = module_places.read(place)

    def _note_earlier_changes(self, module: str, source: str) -> None:
        literals, assigned, changed = module_edits.literals_and_changed(source)
        for place, first in self._first[module].items():
            name = place.partition(":")[2]
            if name in literals:
                is_changed = type(first.value) is not type(literals[name]) or repr(first.value) != repr(literals[name])
            else:
                is_changed = name in assigned or (name in changed and _has_state(first.value))
            if is_changed:
                self._note(place + WITHIN if name not in assigned and _has_state(first.value) else place)

    def _note(self, place: str) -> None:
        self._known[place.removesuffix(WITHIN)] = place

    def find(
        self,
        sources: list[str],
        namespace: Namespace,
        *,
        watch: Watch | None = None,
        most_bytes: float = float("inf"),
    ) -> Namespace:
        """The value of each changed place. `sources` are the user's code, which has run in `namespace`.

        It doesn't look within an object that had over `most_bytes` at first.
        """
        for edit in module_edits.located_edits(sources, namespace):
            for place in self._places_of(edit):
                self._note(place)
        for place, first_value in list(self._in_libraries.items()):
            if (value := module_places.read(place)) is not first_value and (
                type(value) not in _CONSTANTS or repr(value) != repr(first_value)
            ):
                self._note(place)
        held = set(map(id, list(namespace.values())))
        for module, first in list(self._first.items()):
            now = dict(_places_in(module))
            for place in first.keys() - now.keys() if module in sys.modules else ():
                self._note(place)
            for place, value in now.items():
                if place not in first or value is not first[place].value:
                    self._note(place)
                elif place not in self._known and _has_state(value) and first[place].size <= most_bytes:
                    # After `from config import PARAMS`, the variable and the place must stay one object.
                    is_held = id(value) in held and isinstance(value, (dict, list, set)) and first[place].size
                    if is_held or _measure(value, watch).fingerprint != first[place].fingerprint:
                        self._note(place + WITHIN)
        loaded = [place for place in self._known.values() if module_of(place) in sys.modules]
        values = {place: module_places.read(place) for place in sorted(loaded)}
        return values | {place: value for place, (value, _) in self._waiting.items()}

    def _places_of(self, edit: module_edits.Edit) -> list[str]:
        if edit.root not in self._first:
            return module_edits.places_of(edit)
        if edit.kind == "set any" or not edit.steps:
            return []
        top = module_places.read(place := f"{edit.root}:{edit.steps[0]}")
        if edit.steps[1:] or edit.kind == "within":
            if isinstance(top, (type, types.FunctionType)):
                return module_edits.places_of(edit)
            return [place + WITHIN] if _has_state(top) and place not in self._known else []
        return module_edits.places_of(edit)

    def unknown_settings(self, sources: list[str], namespace: Namespace) -> dict[str, str]:
        """What such calls as `library.set_mode(...)` have set, each with why it can't travel."""
        edits = module_edits.located_edits(sources, namespace, calls=True)
        edits = (edit for edit in edits if edit.root not in self._first)
        calls = [module_places.place_of(*edit[1:]) for edit in edits if module_edits.sets_unknown_state(edit)]
        return {f"what {as_typed(call)}() set": UNKNOWN_STATE for call in calls}

    def take(self, values: Namespace, groups: Iterable[Collection[str]]) -> dict[str, str]:
        """Moves the places among `values` into their modules, or does so at their import. Returns why some failed.

        `groups` has the names of those that share objects.
        """
        held = {name for group in groups if not all(map(is_place, group)) for name in group}
        failed: dict[str, str] = {}
        for place in sorted(filter(is_place, values), key=lambda place: place.removesuffix(WITHIN)):
            self._waiting.pop(self._known.get(place.removesuffix(WITHIN), ""), None)
            self._note(place)
            self._waiting[place] = values.pop(place), place in held
            if module_of(place) in sys.modules:
                failed |= self._write_waiting(module_of(place))
            else:
                imports.after_import(module_of(place), self._write_at_import)
        return failed

    def _write_at_import(self, module: str) -> None:
        if failed := self._write_waiting(module):
            raise ImportError("; ".join(f"Could not set {as_typed(place)} ({why})" for place, why in failed.items()))

    def _write_waiting(self, module: str) -> dict[str, str]:
        failed = {}
        for place in [place for place in self._waiting if module_of(place) == module]:
            value, is_held = self._waiting.pop(place)
            try:
                module_places.write(place, value, is_held=is_held)
            except Exception as error:  # a property's own code has run
                failed[place] = in_words(error)
            first, key = self._first.get(module, {}), place.removesuffix(WITHIN)
            if key != place and key in first:  # so that the next process too fills the object of its import
                first[key] = first[key]._replace(value=module_places.read(place))
        return failed


def _source_of(module: str) -> str:
    file = dict(_parts(sys.modules.get(module))).get("__file__") or ""
    with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as stream:
        return stream.read()
    return ""


def take_credentials(values: Namespace) -> dict[str, str]:
    """Removes the places that must stay off the disk, and returns them with why."""
    known = environment.secret_values(os.environ.items()) if values else []
    places = [place for place, value in values.items() if _holds_a_credential(place.partition(":")[2], value, known)]
    for place in places:
        del values[place]
    return dict.fromkeys(places, "secrets are not saved")


def _holds_a_credential(name: object, value: Any, known: list[str], depth: int = 3) -> bool:
    """Other than a job's secret, for which a save has its name. A tokenizer's "<|token|>" is none."""
    if type(value) is not str:
        parts = _parts(value)[:1000] if depth and _has_state(value) else []
        return any(_holds_a_credential(key, part, known, depth - 1) for key, part in parts)
    for secret in own_secrets().values():
        value = value.replace(secret, "") if len(secret) >= SHORTEST_CHARS else value
    is_named = isinstance(name, str) and re.search(NAMES_A_CREDENTIAL, re.sub(r"\W+", "_", name))
    if is_named and len(value) >= SHORTEST_CHARS and value[0] not in "<[/":
        return True
    return bool(re.search(PASSWORD_IN_URL, value)) or any(secret in value for secret in known)


modules: ModuleChanges = vars(sys).setdefault("_deque_module_changes", ModuleChanges())
"""One for the process, though a job's kernel that uses `%%deque` loads this file under two names."""
