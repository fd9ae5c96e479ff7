"""What the user has changed in imported modules. Each such place travels as one more variable.

A module of the user's project is compared with how its import left it, which `module_imports.py` brings about again.
For a library, the user's code tells what it changes.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import environment, imports, module_edits, module_places
from .module_imports import Imports
from .module_origins import table_of
from .module_places import WITHIN, is_own, is_place, module_of
from .module_values import CONSTANTS, Measured, has_state, holds_a_credential, measure, parts_of, places_in
from .pickling import Namespace
from .pieces import digest_of
from .reducers import CACHED
from .variables import as_typed, in_words, summary
from .watch import Watch

UNKNOWN_STATE = "Deque does not know that library's settings"
UNSAVED_CACHE = "a function's cache is not saved, so keep what it holds in a variable"


class ModuleChanges:
    def __init__(self) -> None:
        self._first: dict[str, dict[str, Measured]] = {}  # by module of the project's, and place
        self._in_libraries: Namespace = {}  # the places there that the project's modules may assign
        self._known: dict[str, str] = {}
        """Each place that has ever differed, by its name without `WITHIN`. So a change back travels too."""
        self._waiting: dict[str, tuple[Any, bool]] = {}  # until their modules are imported
        self._importing: list[str] = []
        self._imported: list[str] = []
        self._is_started = False
        self._imports = Imports()
        self._for_effect: set[str] = set()
        self._first_caches: dict[str, object] = {}
        self._changed_elsewhere: list[str] = []
        self._differing: dict[str, str] | None = None
        self.sources: dict[str, str] = {}
        """A digest of each of the project's files, as it was imported."""
        self.reloads = 0
        """A process that has followed this one holds old values after one, as from `from config import LR`."""

    def start(self) -> None:
        """As early as can be. Of a module that is loaded already, only its text tells what has changed."""
        if self._is_started:
            return
        self._is_started = True
        imports.around_imports(is_own, self._import)
        files = {name: dict(parts_of(module)).get("__file__") for name, module in list(sys.modules.items())}
        own = {name: _source_of(name) for name, file in files.items() if is_own(name, file)}
        self._imports.sources |= own
        for name, source in own.items():
            if not _was_edited_since_import(name):
                self._imports.read.guess(name, source)
                self._settle(name, is_late=True)
            self._note_first(name)
            with suppress(SyntaxError, ValueError):
                self._note_earlier_changes(name, source)

    def of_imports(self, sources: list[str]) -> dict[str, Any]:
        """What another process needs to `repeat` this one's imports, as JSON. `sources` are the user's code."""
        self._for_effect.update(name for name in module_edits.unused_imports(tuple(sources)) if name in sys.modules)
        left = {module: places for module, places in list(self._imports.left.items()) if places}
        return {
            "left": left,
            "files": self._imports.files(),
            "reloads": self.reloads,
            "changed": sorted(self._known),
            "for_effect": sorted(self._for_effect),
        }

    def edited(self) -> dict[str, str]:
        """The modules whose text is not what was imported, each with a digest of the new one."""
        now = {module: digest_of(source.encode()) for module in list(self.sources) if (source := _source_of(module))}
        return {module: digest for module, digest in now.items() if digest != self.sources[module]}

    def repeat(self, other: dict[str, Any], *, keep_own: bool = False) -> None:
        """Call it before loading anything. With `keep_own`, a module that was imported here first stays as it is."""
        self._changed_elsewhere = other.get("changed", [])
        own = {*self._imports.left, *self._first} if keep_own else ()
        left = {module: places for module, places in other.get("left", {}).items() if module not in own}
        files = {module: read for module, read in other.get("files", {}).items() if module not in own}
        for module in self._imports.expect(left, files):
            self._settle(module)
            self._note_first(module)
        for name in sorted({*other.get("for_effect", ())} - self._for_effect):
            self._for_effect.add(name)
            imports.once_imported(name.partition(".")[0], functools.partial(_import_for_effect, name))

    @contextmanager
    def noting_differences(self) -> Iterator[dict[str, str]]:
        """What imports leave otherwise than in the other process goes in this, and not in a warning."""
        self._differing = {}
        try:
            yield self._differing
        finally:
            self._differing = None

    def _settle(self, module: str, *, is_late: bool = False) -> None:
        differing = self._imports.settle(module, is_late=is_late)
        differing = {place: why for place, why in differing.items() if place not in self._changed_elsewhere}
        if self._differing is not None:
            self._differing |= differing
        elif differing:
            print(summary("Kept", [], differing), file=sys.stderr)

    @contextmanager
    def _import(self, module: str) -> Iterator[Callable[[Any], None] | None]:
        """Or reload. An import has ended when the outermost has, since one module may set up another."""
        if module in self._first:
            self.reloads += 1
            self._known = {key: place for key, place in self._known.items() if module_of(place) != module}
        self._importing.append(module)
        try:
            yield self._imports.begin(module, _source_of(module), is_reload=module in self._first)
            self._settle(module)
            self._note_left_behind(module)
            self._imported.append(module)
        finally:
            self._imports.read.end(module)
            self._importing.pop()
            while self._imported and not self._importing:
                self._note_first(done := self._imported.pop())
                self._first_caches |= _caches(done, places_in(done))

    def _note_left_behind(self, module: str) -> None:
        """After its reload, `from config import LR` has left other modules a value that no new import gives them."""
        for place, old in self._first.get(module, {}).items():
            if not issubclass(type(old.value), (*CONSTANTS, dict, list, tuple)):
                continue
            name = place.partition(":")[2]
            for other, first in list(self._first.items()):
                if other == module or (copy := f"{other}:{name}") not in first or first[copy].value is not old.value:
                    continue
                is_imported = not any(one.text for one in table_of(self._imports.sources[other]).get(name, ()))
                if is_imported and measure([old.value]).fingerprint != measure([module_places.read(place)]).fingerprint:
                    self._note(copy)

    def _note_first(self, module: str) -> None:
        self._first[module] = {place: measure(value) for place, value in places_in(module)}
        self.sources[module] = digest_of((source := _source_of(module)).encode())
        for place in module_edits.assigned_in_modules(source, dict(parts_of(sys.modules.get(module)))):
            if module_of(place) not in self._first and place not in self._known:
                self._in_libraries[place] = module_places.read(place)

    def _note_earlier_changes(self, module: str, source: str) -> None:
        literals, assigned, changed = module_edits.literals_and_changed(source)
        for place, first in self._first[module].items():
            name = place.partition(":")[2]
            if name in literals:
                is_changed = type(first.value) is not type(literals[name]) or repr(first.value) != repr(literals[name])
            else:
                is_changed = name in assigned or (name in changed and has_state(first.value))
            if is_changed:
                self._note(place + WITHIN if name not in assigned and has_state(first.value) else place)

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
                type(value) not in CONSTANTS or repr(value) != repr(first_value)
            ):
                self._note(place)
        held = set(map(id, list(namespace.values())))
        for module, first in list(self._first.items()):
            now = dict(places_in(module))
            for place in first.keys() - now.keys() if module in sys.modules else ():
                self._note(place)
            for place, value in now.items():
                if place not in first or value is not first[place].value:
                    self._note(place)
                elif place not in self._known and has_state(value) and first[place].size <= most_bytes:
                    # After `from config import PARAMS`, the variable and the place must stay one object.
                    is_held = id(value) in held and isinstance(value, (dict, list, set)) and first[place].size
                    if is_held or measure(value, watch).fingerprint != first[place].fingerprint:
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
            return [place + WITHIN] if has_state(top) and place not in self._known else []
        return module_edits.places_of(edit)

    def unreadable(self, sources: list[str], namespace: Namespace) -> dict[str, str]:
        """What calls such as `library.set_mode(...)` have set, and functions' caches, each with why it can't travel.

        A cache doesn't tell which of its results are true of this process alone, as `get_device()` is.
        """
        edits = module_edits.located_edits(sources, namespace, calls=True)
        edits = (edit for edit in edits if edit.root not in self._first)
        calls = [module_places.place_of(*edit[1:]) for edit in edits if module_edits.sets_unknown_state(edit)]
        caches = _caches("__main__", _defined_in(namespace))
        for module in list(self._first):
            caches |= _caches(module, places_in(module))
        used = [name for name, state in caches.items() if state != self._first_caches.get(name)]
        lost = {f"the cache of {as_typed(name)}": UNSAVED_CACHE for name in used}
        return lost | {f"what {as_typed(call)}() set": UNKNOWN_STATE for call in calls}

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


def _defined_in(namespace: Namespace) -> Iterator[tuple[str, Any]]:
    for name, value in list(namespace.items()):
        yield name, value
        if issubclass(type(value), type) and value.__module__ == "__main__":
            yield from ((f"{name}.{attribute}", part) for attribute, part in list(vars(value).items()))


def _caches(module: str, values: Iterable[tuple[str, Any]]) -> dict[str, object]:
    """How far each of that module's own has been used, unless it is empty."""
    wrappers = {staticmethod: "__func__", classmethod: "__func__", property: "fget"}
    inner = ((name, getattr(it, wrappers[type(it)]) if type(it) in wrappers else it) for name, it in values)
    own = {name: it.cache_info() for name, it in inner if type(it) is CACHED and it.__module__ == module}
    return {name: state for name, state in own.items() if state.currsize}


def _import_for_effect(name: str, _: object) -> None:
    with suppress(ImportError):
        importlib.import_module(name)


def _was_edited_since_import(module: str) -> bool:
    with suppress(OSError, TypeError, AttributeError):
        loaded: Any = sys.modules[module]
        return os.path.getmtime(loaded.__file__) > os.path.getmtime(loaded.__cached__)
    return False


def _source_of(module: str) -> str:
    file = dict(parts_of(sys.modules.get(module))).get("__file__") or ""
    with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as stream:
        return stream.read()
    return ""


def take_credentials(values: Namespace) -> dict[str, str]:
    """Removes the places that must stay off the disk, and returns them with why."""
    known = environment.secret_values(os.environ.items()) if values else []
    places = [place for place, value in values.items() if holds_a_credential(place.partition(":")[2], value, known)]
    for place in places:
        del values[place]
    return dict.fromkeys(places, "secrets are not saved")


modules: ModuleChanges = vars(sys).setdefault("_deque_module_changes", ModuleChanges())
"""One for the process, though a job's kernel that uses `%%deque` loads this file under two names."""
