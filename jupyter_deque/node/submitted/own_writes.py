"""Tells a job's own changes to its source from its owner's edits."""

import os
import re
from collections.abc import Collection
from functools import cached_property
from glob import glob
from typing import TYPE_CHECKING

from jupyter_deque.content.references import reached_by, words_in
from jupyter_deque.model.source_files import is_source, may_be_result
from jupyter_deque.payload.site.deque_commands import Effects
from jupyter_deque.payload.site.deque_submitted import in_real_folder, read_lines

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode

_OUTPUT_OPTION = re.compile(r"\s(-o|--?[\w-]*(out|save|dest)[\w-]*)[ =]\S+")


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
        return path in self._wrote or any(one.plainly_writes(path) for one in self._effects) or self._is_named(path)

    def new_settings(self) -> set[str]:
        """It has none of these stored, but a job that was submitted while it ran may have."""
        paths = [self._at_work(name) for one in self._effects for name in one.outputs]
        found = {*self._new, *(file for path in paths for file in glob(path))}
        found = {path for path in found if path not in self._known and os.path.isfile(path)}
        return {path for path in found if is_source(os.path.basename(path), os.path.getsize(path))}

    def _is_named(self, path: str) -> bool:
        """Nothing sees a library or another program write. So it counts if the code names the file, or its folder,
        as it would to write there, and was not seen to read there.
        """
        if not may_be_result(os.path.relpath(path, self._code["roots"][0])):
            return False
        folder, name = os.path.split(path)
        if name in self._names:
            return path not in self._read
        is_inner = folder not in (*self._code["roots"], os.path.realpath(self._code["work_dir"]))
        return is_inner and os.path.basename(folder) in self._names and folder not in map(os.path.dirname, self._read)

    @cached_property
    def _names(self) -> set[str]:
        code = self._code
        reached = reached_by({"command": code["command"]}, code["file"], code["roots"][0], self._known, {})
        words = reached.may_write
        if not self._effects[0].is_known:  # its reads are unseen too, and most arguments are inputs
            words = words - set(words_in(_OUTPUT_OPTION.sub("", code["command"])))
        return {os.path.basename(word.rstrip("/")) for word in words}
