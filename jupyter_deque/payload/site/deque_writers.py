"""Which of a flow's jobs wrote each file in their folder, so that none reads what a parallel job put in its place.

The notes lie in that folder's __pycache__, where every node finds them and git doesn't. Each file has its own, a line
for each event. A "wrote" is noted just before the deed, with what the file held until then.
"""

from __future__ import annotations

import os
import time
from binascii import crc32
from contextlib import suppress
from itertools import islice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    Note = dict[str, Any]

if TYPE_CHECKING or __package__:
    from .deque_submitted import add_line, beneath, fingerprint, read, read_lines
else:
    from deque_submitted import add_line, beneath, fingerprint, read, read_lines

FOLDERS = "__pycache__/deque-"
MAX_NOTED = 200
"""Files, by one process."""
MAX_COMPARED_BYTES = 2**26
KEPT_FOR_S = 90 * 86400
MAX_TIDIED = 2000


def _checksum(text: str) -> str:
    return f"{crc32(os.fsencode(text)):08x}"


def _notes_file(folder: str, path: str) -> str:
    return f"{folder}/{_checksum(os.path.basename(path))}-{_checksum(path)}"


def _content(path: str) -> str:
    """The same for the same bytes, unless reading them would take long."""
    try:
        data = read(path) if os.path.getsize(path) <= MAX_COMPARED_BYTES and os.path.isfile(path) else None
    except OSError:
        return "gone"
    return fingerprint(path) if data is None else f"{len(data)} {crc32(data)}"


def only_read_by(folders: Iterable[str], path: str) -> list[int]:
    """The jobs that read the file as it was before its last change, and were not seen to write it."""
    notes = [note for folder in folders for note in read_lines(_notes_file(folder, path))]
    readers = {note["job"] for note in notes if note.get("read") not in (None, fingerprint(path))}
    return sorted(readers - {note["job"] for note in notes if "wrote" in note})


class Writers:
    def __init__(self, step: dict[str, Any]) -> None:
        """`step` is a `protocol.tasks.StepInPlace`."""
        self._step, self._folder, self._job = step, step["notes"], step["job"]
        self._watched = set(step["watched"])
        self._watched_names = set(map(os.path.basename, self._watched))
        self._written: set[str] = set()
        self._seen: dict[str, int] = {}
        """How many writes there had been when this process read each file."""
        self._listed: tuple[int, set[str]] = (0, set())

    def _note(self, path: str, **note: object) -> None:
        with suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
        add_line(_notes_file(self._folder, path), {"job": self._job, **note})

    def before_writing(self, path: str) -> None:
        """Of a real path, whose file is to be replaced."""
        inside = beneath(path, self._step["root"])
        if not inside or "/." in inside or "/__pycache__" in inside or os.path.isdir(path):
            return
        if path not in self._written:
            if len(self._written) == MAX_NOTED:
                return
            self._written.add(path)
            self._listed[1].add(_checksum(os.path.basename(path)))
            add_line(self._step["written"], path)
        notes = read_lines(_notes_file(self._folder, path))
        writes = [note for note in notes if "wrote" in note]
        if not writes or writes[-1]["job"] != self._job or "left" in notes[-1]:
            own = {name: self._step[name] for name in ("step", "follows")}
            self._note(path, wrote=_content(path) if writes else "", saw=self._seen.get(path, 0), **own)

    def may_be_noted(self, path: str) -> bool:
        """Quick, since a job may open millions of files."""
        if (name := os.path.basename(path)) in self._watched_names:
            return True
        with suppress(OSError):
            if (changed_ns := os.stat(self._folder).st_mtime_ns) != self._listed[0]:
                self._listed = changed_ns, {name[:8] for name in os.listdir(self._folder)}
        return _checksum(name) in self._listed[1]

    def before_reading(self, path: str, *, is_source: bool = False) -> str | None:
        """Why the job must not. `is_source` says that it gets the file as submitted."""
        if path in self._watched:
            self._watched.remove(path)
            self._note(path, read=fingerprint(path))
        notes = read_lines(_notes_file(self._folder, path))
        writes = [note for note in notes if "wrote" in note]
        self._seen[path] = len(writes)
        lost = self._lost(writes, [] if is_source else self._step["follows"])
        if not lost or _is_written_since(path, notes, {writes[at]["job"] for at in (*lost, -1)}):
            return None
        if (content := _content(path)) != "gone":
            for at in (at for at in lost if writes[at + 1]["wrote"] != content):
                other = next(note["job"] for note in reversed(writes) if note["job"] != writes[at]["job"])
                return (
                    f"Jobs {writes[at]['job']} and {other} each wrote their own {path[len(self._step['root']) + 1 :]}, "
                    "and one replaced the other's. Have them write under different names, or in $DEQUE_OUTPUT."
                )
        return None

    def _lost(self, writes: list[Note], follows: list[object]) -> list[int]:
        """Those by this job and the ones before it that another has replaced, without coming after them."""
        lost, seen = [], 0
        jobs: set[int] = set()
        steps: set[object] = set()
        for at in reversed(range(len(writes))):
            job, step = writes[at]["job"], writes[at]["step"]
            is_ours = job == self._job or step in follows
            if is_ours and jobs and at >= seen and step not in steps and job not in jobs:
                lost.append(at)
            jobs.add(job)
            seen = max(seen, writes[at]["saw"])
            if is_ours or job < self._step["run"]:  # such as the step's own failed run, which a resume goes on from
                steps.update(writes[at]["follows"])
        return lost

    def is_being_written(self, path: str) -> bool:
        """By a job of this run that has yet to end."""
        notes = [note for note in read_lines(_notes_file(self._folder, path)) if note["job"] > self._step["run"]]
        return bool({note["job"] for note in notes if "wrote" in note} - {one["job"] for one in notes if "left" in one})

    def leave(self) -> None:
        """At the job's end, so that a later change is known to be someone else's."""
        for path in set(read_lines(self._step["written"])):
            self._note(path, left=fingerprint(path))
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in islice(entries, MAX_TIDIED):
                if entry.stat().st_mtime < time.time() - KEPT_FOR_S:
                    os.unlink(entry)


def _is_written_since(path: str, notes: list[Note], jobs: set[int]) -> bool:
    """After those jobs had ended, such as by the user or by a library that the guard doesn't see."""
    left = [note for note in notes if "left" in note]
    return jobs <= {note["job"] for note in left} and left[-1]["left"] != fingerprint(path)
