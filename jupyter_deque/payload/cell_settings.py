"""Libraries' settings on their way into a cell and back, option by option, as text. It imports no library."""

from __future__ import annotations

import base64
import io
import sys
from collections.abc import Container, Iterable
from typing import Any, Optional

from . import arrays, imports, libraries
from .pickling import Inline, Unpickler, pickler_for
from .variables import in_words

Texts = dict[str, dict[str, Optional[str]]]  # noqa: UP045 (a job's Python may be 3.9)
"""By setting and option. None is for an option that has been reset."""
Before = dict[str, dict[str, list[Optional[str]]]]  # noqa: UP045
"""For each changed option, the texts that it may have in a notebook whose user has not touched it."""
_NAMING_A_DEVICE = {(libraries.TORCH, "device"), (libraries.POLARS, "environment POLARS_ENGINE_AFFINITY")}


def _as_text(value: Any) -> str:
    """Code is for one version of Python, which then comes first. Any other value has the same text in all."""
    file: Any = Inline()
    pickler_for(file, {}, arrays.ArrayReducer(True, arrays.Lenders([]))).dump(value)
    python = sys.version_info[:2] if b"_make_function" in file.getvalue() else ()
    return " ".join([*map(str, python), base64.b64encode(file.getvalue()).decode()])


def _from_text(text: str) -> Any:
    *python, data = text.split()
    file = io.BytesIO(base64.b64decode(data))
    return Unpickler(file, [int(part) for part in python], Inline.chunks_of).load()


def _module_of(name: str) -> str:
    return libraries.OPTIONS[name].module


def _loaded() -> list[str]:
    return [name for name in libraries.OPTIONS if _module_of(name) in sys.modules]


def read_texts(names: Iterable[str]) -> tuple[Texts, dict[str, str]]:
    """Also why some cannot travel."""
    values, failed = libraries.read(names := list(names))
    texts: Texts = {name: {} for name in names if name not in failed}
    for name, options in values.items():
        for option, value in options.items():
            try:
                texts[name][option] = _as_text(value)
            except Exception as error:  # pickling runs the object's own code
                failed[f"{option}, of {name}"] = in_words(error)
    return texts, failed


def _write(name: str, changes: dict[str, str | None]) -> None:
    texts = read_texts([name])[0].get(name, {})
    if list(texts.items()) == list(changes.items()):
        return
    now = libraries.read([name])[0].get(name, {})
    options, failed = {}, {}
    for option, text in changes.items():  # these come first, since the order of warning filters counts
        try:
            if text is None:
                now.pop(option, None)
            else:
                options[option] = now[option] if text == texts.get(option) else _from_text(text)
        except Exception as error:  # unpickling runs the object's own code
            failed[f"{option}, of {name}"] = in_words(error)
    options |= {option: value for option, value in now.items() if option not in options}
    for what, why in (failed | libraries.write({name: options})).items():
        print(f"warning: Could not set {what} ({why}).", file=sys.stderr)


class Settings:
    """Those of a library that is not loaded wait here, and are set when it is imported."""

    def __init__(self) -> None:
        self._waiting: Texts = {}

    def read(self) -> tuple[Texts, dict[str, str]]:
        """Also why some cannot travel."""
        texts, failed = read_texts(_loaded())
        return self._waiting | texts, failed

    def write(self, changes: Texts) -> None:
        for name in filter(changes.get, libraries.OPTIONS):
            if _module_of(name) in sys.modules:
                _write(name, changes[name])
            else:
                self._waiting[name] = self._waiting.get(name, {}) | changes[name]
                imports.after_import(_module_of(name), self._write_waiting)

    def _write_waiting(self, module: str) -> None:
        for name in [name for name in self._waiting if _module_of(name) == module]:
            _write(name, self._waiting.pop(name))

    def take(self, changes: Texts, before: Before | None) -> list[str]:
        """A cell's changes, but for options that are no longer as `before`. Returns the settings that have such."""
        now = self.read()[0]
        taken: Texts = {}
        kept = set()
        for name, options in changes.items():
            for option, text in options.items():
                own = now.get(name, {}).get(option)
                is_set_here = own is not None or _module_of(name) in sys.modules
                if before is not None and is_set_here and own not in (*before[name][option], text):
                    kept.add(name)
                else:
                    taken.setdefault(name, {})[option] = text
        self.write(taken)
        return sorted(kept)


class CellSettings:
    """In a job: sets those that were sent, and tells what the cell has changed since."""

    def __init__(self, sent: Texts) -> None:
        self._sent = sent
        Settings().write(sent)
        self._first = read_texts(_loaded())[0]
        self._first_modules = set(sys.modules)
        for module in {_module_of(name) for name in libraries.OPTIONS} - self._first_modules:
            imports.after_import(module, self._note_first)

    def _note_first(self, module: str) -> None:
        self._first |= read_texts(name for name in libraries.OPTIONS if _module_of(name) == module)[0]

    def _stays_in_job(self, name: str, option: str) -> bool:
        if name == libraries.LOGGING and option.startswith(libraries.LEVEL_OF):
            package = option.removeprefix(libraries.LEVEL_OF).partition(".")[0]
            return package in sys.modules and package not in self._first_modules  # importing it has set that
        return False

    def changes(self) -> tuple[Texts, Before, dict[str, str]]:
        """Also what the notebook had in their place, and why some cannot travel."""
        now, failed = read_texts(self._first)
        changes: Texts = {}
        before: Before = {}
        for name, options in now.items():
            first, sent = self._first[name], self._sent.get(name, {})
            is_reordered = name == libraries.WARNINGS and _order(options, first) != _order(first, options)
            for option in options | first:
                is_changed = is_reordered or options.get(option) != first.get(option)
                if is_changed and (name, option) in _NAMING_A_DEVICE:
                    failed[f"{option}, of {name}"] = "it names a device of the job's"
                if is_changed and f"{option}, of {name}" not in failed and not self._stays_in_job(name, option):
                    changes.setdefault(name, {})[option] = options.get(option)
                    untouched = [sent[option]] if option in sent else [None, first.get(option)]
                    before.setdefault(name, {})[option] = untouched
        return changes, before, failed


def _order(options: Iterable[str], among: Container[str]) -> list[str]:
    return [option for option in options if option in among]
