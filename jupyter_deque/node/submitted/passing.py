"""The source files that pass from a job to those that come after it."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from jupyter_deque.content import left
from jupyter_deque.content.tree import Tree
from jupyter_deque.model.source_files import may_be_result
from jupyter_deque.model.text import listing
from jupyter_deque.node.submitted.mirror import Mirror
from jupyter_deque.node.submitted.own_writes import OwnWrites
from jupyter_deque.node.submitted.telling import MAX_NAMED, names_of, report, say
from jupyter_deque.payload.site.deque_submitted import beneath
from jupyter_deque.payload.site.deque_writers import Writers

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode

TICK_S = 0.01


class Passing:
    def __init__(self, code: "FrozenCode") -> None:
        self._code = code

    def _writers(self, path: str, jobs: list[str]) -> list[str]:
        """A schedule's runs pass on their results, but each starts from the stored code and settings."""
        return jobs + (self._code["lineage"]["schedule"] if may_be_result(names_of(self._code, [path])[0]) else [])

    def leave(self, path: str, content: str, *, is_guess: bool = False) -> None:
        lineage = self._code["lineage"]
        writers = [name + (left.GUESS if is_guess else "") for name in self._writers(path, lineage["names"])]
        for root in [root for root in self._code["roots"] if beneath(path, root)][:1]:
            left.leave(root, lineage["queue"], writers, path, content)

    def left_for_it(self, path: str) -> str | None:
        """The copy that takes the place of a changed file's stored version, if an earlier job wrote one."""
        lineage = self._code["lineage"]
        with suppress(OSError):  # a file that was brought keeps the time at which its job wrote it
            if (status := os.stat(path)).st_mtime < (lineage["brought_at"] or 0) <= status.st_ctime + TICK_S:
                self.leave(path, path)
        return left.last_copy(path, lineage["queue"], self._writers(path, lineage["follows"]), int(lineage["since_ns"]))

    def tell_what_it_gets(self, copies: dict[str, str]) -> None:
        guessed = [path for path, copy in copies.items() if copy.endswith(left.GUESS)]
        if names := names_of(self._code, [path for path in copies if path not in guessed]):
            say(f"It gets this as earlier jobs left it: {listing(names, 5)}.")
        for name in names_of(self._code, guessed):
            say(f"Deque guesses that an earlier job wrote {name}, so this job gets that version. It may be your edit.")

    def is_another_steps(self, path: str) -> bool:
        """A result of a job of the same run, which no log need warn of."""
        if not (step := self._code["step"]):
            return False
        return Writers(dict(step)).is_being_written(path) or any(job > step["run"] for job in left.left_by(path))

    def leave_its_copies(self, mirror: Mirror, files: Tree, held: Tree, own: OwnWrites) -> None:
        """Only the job can have changed those. A result replaces another job's, as it would in place."""
        for path in files.keys() & mirror.written():
            if own.wrote_afresh(path) and may_be_result(names_of(self._code, [path])[0]) and left.left_by(path):
                mirror.may_replace([path])
            if path not in held:
                self.leave(path, mirror.top + path)

    def sort_changes(self, paths: list[str], own: OwnWrites) -> None:
        """Those in its folder while it ran. The job leaves its own for later jobs, and reports the rest."""
        edited = []
        for path in paths:
            if own.is_own(path):
                self.leave(path, path)
            elif own.may_be_own(path):
                self.leave(path, path, is_guess=True)
                name = names_of(self._code, [path])[0]
                say(f"Deque guesses that this job wrote {name}, so later jobs get it as it is. It may be your edit.")
            elif not self.is_another_steps(path):
                edited.append(path)
        if names := names_of(self._code, edited):
            say(f"This source changed while the job ran: {listing(names, 5)}.")
            report(self._code, changed_while_running=names[:MAX_NAMED])
