"""Makes another process's import of a project module leave what this one's left, such as a time or a random split.

What is true of one process alone, such as a device, is computed anew. So is what follows from edited code,
or from a module that has read a file which has changed since.
"""

from __future__ import annotations

import ast
import base64
import os
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from typing import Any, TypedDict

from . import calls, environment, module_files, module_places
from .module_files import Files, ReadFiles
from .module_origins import CALL, DEFAULTS, Origin, origin_of, table_of
from .module_places import WITHIN, module_of
from .module_values import CODE, CONSTANTS, Measured, has_state, holds_a_credential, measure, parts_of, places_in
from .pieces import digest_of
from .reducers import is_a

MOST_BYTES = 2**16
MOST_BYTES_BY_CHANCE = 2**23
"""Of a value that is likely to differ."""
_KEEP = "__deque_keep__"
_A_DEVICE = b"\x8c\x06device"
"""That word in a pickle, as in an object whose library has chosen one."""
_DATA = ("builtins", "numpy", "pandas", "polars", "torch")
"""Whose objects pickle the same in each process, so that a large one can be compared."""


class Left(TypedDict):
    """A place, as its import left it. Plain JSON."""

    fingerprint: str
    data: str
    """Empty if it cannot travel."""
    is_constant: bool
    is_named: bool
    """If it differs, and cannot be set."""
    names: dict[str, list[str]]
    code: dict[str, str]
    """For each module, a digest of the statements for those `names`."""
    variables: list[str]
    is_of_a_folder: bool
    surroundings: str


Record = dict[str, dict[str, Left]]
"""By module and place."""


def _values_in(module: str, source: str) -> Iterator[tuple[str, str, Any]]:
    """Each place that holds data, with the name that the module's text binds for it."""
    for place, value in places_in(module):
        name = place.partition(":")[2]
        if type(value) is types.FunctionType and value.__module__ == module:
            for defaults in ("__defaults__", "__kwdefaults__"):
                parts = [part for _, part in parts_of(getattr(value, defaults))]
                if not all(type(part) in CONSTANTS and str(part) in source for part in parts):  # to spare the parsing
                    yield f"{place}.{defaults}", name + DEFAULTS, getattr(value, defaults)
        elif not issubclass(type(value), CODE) and not hasattr(type(value), "__get__"):
            yield place, name, value


def _measure(value: Any) -> Measured:
    """Without what differs between processes anyway: the order of a set, and the ids of a model's hooks."""
    if type(value) in (set, frozenset):
        return measure(sorted(map(repr, value)))
    if is_a(value, "torch.nn", "Module"):
        return measure(list(value.state_dict().values()))
    return measure(value if has_state(value) else [value])


def _fingerprints_of(variables: list[str]) -> list[str | None]:
    return list(map(environment.fingerprints().get, variables)) if variables else []


def _surroundings(module: str, variables: list[str], is_of_a_folder: bool) -> str:
    folders = [sys.modules[module].__file__, os.getcwd(), os.path.expanduser("~")] if is_of_a_folder else []
    return digest_of(repr([*_fingerprints_of(variables), *folders]).encode())


class Imports:
    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self.left: Record = {}
        """Here, or in another process for a module that is not loaded."""
        self.read = ReadFiles()
        self._expected: Record = {}
        self._expected_files: dict[str, Files] = {}

    def files(self) -> dict[str, Files]:
        """What imports have read here, or in another process for a module that is not loaded."""
        return {module: files for module, files in (self._expected_files | self.read.by_module).items() if files}

    def expect(self, record: Record, files: dict[str, Files]) -> list[str]:
        """Returns the modules that are loaded already, and are to be settled again."""
        self._expected_files |= files
        new = {module: places for module, places in record.items() if self._expected.get(module) != places}
        self._expected |= new
        self.left |= {module: places for module, places in new.items() if module not in self.sources}
        return [module for module in new if module in self.sources and module in sys.modules]

    def begin(self, module: str, source: str, *, is_reload: bool) -> Callable[[Any], None] | None:
        """How to run it, if not as usual. A constant is set as it is assigned, for all that is then made from it."""
        if is_reload:  # which is asked for, to compute it anew
            self._expected.pop(module, None)
            self._expected_files.pop(module, None)
        self.read.begin(module)
        self.sources[module] = source
        expected, table = self._expected.get(module, {}), {}
        if constants := {place for place, left in expected.items() if left["is_constant"] and left["data"]}:
            table = table_of(source)
        constants = {place for place in constants if len(table.get(place.partition(":")[2], ())) == 1}

        def keep(place: str, value: Any) -> Any:
            if not has_state(value) and self._is_unedited(left := expected[place]) and _fits(place, left):
                with suppress(Exception):  # `settle` tries again
                    return _load(left)
            return value

        def run(loaded: Any) -> None:
            if type(loaded.__loader__) is not SourceFileLoader:
                loaded.__loader__.exec_module(loaded)
                return
            tree = ast.parse(loaded.__loader__.get_data(loaded.__file__), loaded.__file__)
            _keep_in(tree.body, f"{module}:", constants)
            vars(loaded)[_KEEP] = keep
            exec(compile(ast.fix_missing_locations(tree), loaded.__file__, "exec", dont_inherit=True), vars(loaded))
            del vars(loaded)[_KEEP]

        return run if constants else None

    def settle(self, module: str, *, is_late: bool) -> dict[str, str]:
        """Once it has run. Returns why some places are not as they were in the other process.

        If it `is_late`, other modules may have added to its objects, and would do so again.
        """
        differing = {}
        if files := self._changed_files(module):
            named = ", ".join(files[:3]) + (" and others" if files[3:] else "")
            why = f"{named} {'have' if files[1:] else 'has'} changed, so {module} was imported anew"
            differing[f"the values of {module}, and those that other modules compute from them"] = why
            for other in self.left.keys() - self.sources.keys():  # or a third process would put them back
                self.left[other] = {at: left for at, left in self.left[other].items() if module not in left["names"]}
        for place, left in self._expected.get(module, {}).items():
            if not self._is_unedited(left) or _fingerprint(module_places.read(place)) == left["fingerprint"]:
                continue
            why = "the first was too large or unfit to save"
            if left["data"] and _fits(place, left):
                try:
                    if not _are_alike(value := _load(left), module_places.read(place)):
                        module_places.write(place + WITHIN, value, is_held=False)
                    continue
                except Exception as error:  # unpickling runs the object's own code
                    why = f"the first did not load: {error!r}"
            if left["is_named"]:
                differing[place] = f"importing {module} again gave another value, and {why}"
        self.left[module] = {}
        for place, name, value in _values_in(module, self.sources[module]):
            with suppress(Exception):  # the object's own code must not fail an import
                self._describe(place, name, value, is_late=is_late)
        return differing

    def _describe(self, place: str, name: str, value: Any, *, is_late: bool) -> None:
        module = module_of(place)
        if not any(statement.text for statement in table_of(self.sources[module]).get(name, ())):
            return
        if CALL not in (origin := self._origin(module, name)).words:  # only literals
            return
        is_by_chance = is_a(value, "torch.nn", "Module") or self._origin(module, name, unsettled=True).is_by_chance
        if not is_by_chance and (origin.is_of_the_process or (is_late and has_state(value))):
            return
        known = environment.secret_values(os.environ.items())
        is_secret = holds_a_credential(name, value, known) or "" in _fingerprints_of(origin.variables)
        measured = Measured(value, "", 0) if is_secret else _measure(value)
        is_large = measured.size > (MOST_BYTES_BY_CHANCE if is_by_chance else MOST_BYTES)
        data = b""
        if measured.size and not is_large and not origin.is_of_the_process:
            data = calls.pack(value, is_result=True)
            if any(word in data for word in [_A_DEVICE, *map(os.fsencode, known)]):
                data = b""
        is_data = type(value).__module__.partition(".")[0] in _DATA
        is_named = is_by_chance or (is_large and is_data)
        if data or is_named:
            self.left[module][place] = {
                "fingerprint": str(measured.fingerprint) if measured.size else "",
                "data": base64.b64encode(data).decode(),
                "is_constant": not has_state(value),
                "is_named": is_named,
                "names": origin.names,
                "code": {home: self._code(home, names) for home, names in origin.names.items()},
                "variables": origin.variables,
                "is_of_a_folder": origin.is_of_a_folder,
                "surroundings": _surroundings(module, origin.variables, origin.is_of_a_folder),
            }

    def _origin(self, module: str, name: str, *, unsettled: bool = False) -> Origin:
        """`unsettled` leaves out the other constants that are set as they are assigned."""

        def counts(home: str, key: str) -> bool:
            if key.endswith(WITHIN):
                return has_state(getattr(sys.modules.get(home), "__dict__", {}).get(key.removesuffix(WITHIN)))
            left = self.left.get(home, {}).get(f"{home}:{key}") if unsettled else None
            return not (left and left["is_constant"] and left["data"] and not _is_bound(left))

        return origin_of(module, name, self.sources, counts)

    def _code(self, module: str, names: list[str]) -> str:
        table = table_of(self.sources[module])
        texts = [one.text or sorted(one.words) for name in names for one in table.get(name, ())]
        return digest_of(repr(texts).encode())

    def _changed_files(self, module: str) -> list[str]:
        return module_files.changed(self._expected_files.get(module, {}), self.read.by_module.get(module, {}))

    def _is_unedited(self, left: Left) -> bool:
        loaded = left["names"].keys() & self.sources.keys()
        if any(map(self._changed_files, loaded)):
            return False
        return all(self._code(module, left["names"][module]) == left["code"][module] for module in loaded)


def _fingerprint(value: Any) -> str | None:
    with suppress(Exception):  # the object's own code must not fail an import
        return str(_measure(value).fingerprint)
    return None


def _are_alike(one: Any, other: Any) -> bool:
    """Their fingerprints may have differed only by the order of a set within."""
    with suppress(Exception):  # arrays have no plain answer
        if type(one) is type(other) and (one == other) is True:
            return True
    return _fingerprint(one) == _fingerprint(other)


def _is_bound(left: Left) -> bool:
    return bool(left["variables"]) or left["is_of_a_folder"]


def _fits(place: str, left: Left) -> bool:
    return left["surroundings"] == _surroundings(module_of(place), left["variables"], left["is_of_a_folder"])


def _load(left: Left) -> Any:
    return calls.unpack(base64.b64decode(left["data"]))[0]


def _keep_in(body: list[ast.stmt], prefix: str, places: set[str]) -> None:
    for node in body:
        if isinstance(node, ast.ClassDef):
            _keep_in(node.body, f"{prefix}{node.name}.", places)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            place = prefix + getattr(node.targets[0] if isinstance(node, ast.Assign) else node.target, "id", "")
            if place in places:
                node.value = ast.Call(ast.Name(_KEEP, ast.Load()), [ast.Constant(place), node.value], [])
