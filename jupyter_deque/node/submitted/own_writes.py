"""Tells a job's own changes to its source from its owner's edits."""

import os
import re
from collections.abc import Collection
from functools import cached_property
from glob import glob
from typing import TYPE_CHECKING

from jupyter_deque.content.matching import is_code
from jupyter_deque.content.references import code_of, reached_by, words_in
from jupyter_deque.model.source_files import is_source, may_be_result
from jupyter_deque.payload.site.deque_commands import Effects
from jupyter_deque.payload.site.deque_submitted import in_real_folder, read_lines

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode

_OUTPUT_OPTION = re.compile(r"\s(-o|--?[\w-]*(out|save|dest)[\w-]*)[ =]\S+")
_NATIVE_WRITER = re.compile(
    r"\b((write|sink)_(nd)?json|(save|dump)_model|FileStorage|duckdb|tokenizers|pyarrow\.fs|gfile|ctypes|cffi)\b"
)
"""Polars, XGBoost, CatBoost, OpenCV and the like write JSON or YAML without Python's `open`."""


class OwnWrites:
    def __init__(self, code: "FrozenCode", effects: list[Effects], known: Collection[str]) -> None:
        """`effects` has those of its command and of the programs that its Python ran, and `known` its stored files."""
        self._code, self._effects, self._known = code, effects, known
        journal = read_lines(code["journal"])
        self._wrote = {subject for what, subject, _ in journal if what == "wrote"}
        self._new = set(read_lines(f"{code['journal']}-new"))
        self._read = {subject for what, subject, _ in journal if what == "read"}
        self._read.update(self._at_work(name) for one in effects for name in one.read)

    def _at_work(self, name: str) -> str:
        return in_real_folder(os.path.join(self._code["work_dir"], name))

    def wrote_afresh(self, path: str) -> bool:
        replaced = (self._at_work(name) for one in self._effects for name in one.replaced)
        return path not in self._read and path in {*self._wrote, *self._new, *replaced}

    def is_own(self, path: str) -> bool:
        """Of a stored file that changed while the job ran."""
        return path in self._wrote or any(one.plainly_writes(path) for one in self._effects)

    def may_have_moved(self, path: str) -> bool:
        """With a program other than Python."""
        return any(one.may_move(path) for one in self._effects)

    def new_settings(self) -> set[str]:
        """It has none of these stored, but a job that was submitted while it ran may have."""
        paths = [self._at_work(name) for one in self._effects for name in one.outputs]
        found = {*self._new, *(file for path in paths for file in glob(path))}
        found = {path for path in found if path not in self._known and os.path.isfile(path)}
        return {path for path in found if is_source(os.path.basename(path), os.path.getsize(path))}

    def may_be_own(self, path: str) -> bool:
        """A guess, since nothing sees a library or another program write: the job has such a writer, and its code
        names the file as it would to write it, and was not seen to read it.
        """
        is_result = may_be_result(os.path.relpath(path, self._code["roots"][0]))
        return is_result and path not in self._read and os.path.basename(path) in self._names

    @cached_property
    def _names(self) -> set[str]:
        code = self._code
        reached = reached_by({"command": code["command"]}, code["file"], code["roots"][0], self._known, {})
        texts = [code["command"], *map(code_of, filter(is_code, reached.files))]
        if all(one.is_known for one in self._effects) and not any(map(_NATIVE_WRITER.search, texts)):
            return set()
        words = reached.may_write
        if not self._effects[0].is_known:  # its reads are unseen too, and most arguments are inputs
            words = words - set(words_in(_OUTPUT_OPTION.sub("", code["command"])))
        return set(map(os.path.basename, words))
