"""Where `srun` writes what its tasks print."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping

from ..masking import Masker, own_masker
from .files import open_output
from .tasks import write_all
from .values import file_name
from .wire import STDERR, STDOUT, Json

LONGEST_LINE_BYTES = 2**16


def patterns_of(options: Mapping[str, str]) -> dict[int, str]:
    """Each is `all`, `none`, a task's number or a file's name."""
    output = options.get("output", "all")
    patterns = {STDOUT: output, STDERR: options.get("error", output)}
    return {kind: text.lower() if text.lower() in ("all", "none") else text for kind, text in patterns.items()}


def is_file(pattern: str) -> bool:
    return pattern not in ("all", "none", os.devnull) and not pattern.isdecimal()


class Streams:
    """`tasks` has each one's variables."""

    def __init__(
        self, job: Json, options: Mapping[str, str], folder: str, tasks: Mapping[int, Mapping[str, str]]
    ) -> None:
        self._label_width = len(str(len(tasks) - 1)) if "label" in options else 0
        self._is_buffered = "unbuffered" not in options or bool(self._label_width)
        self._rest: dict[tuple[int, int], bytes] = {}
        self._targets: dict[tuple[int, int], int] = {}
        self._maskers: dict[tuple[int, int], Masker] = {}
        self._lock = threading.Lock()
        files: dict[str, int] = {}
        for kind, pattern in patterns_of(options).items():
            for task, variables in tasks.items():
                if is_file(pattern):
                    if (path := os.path.join(folder, file_name(pattern, variables))) not in files:
                        files[path] = open_output(path, job, append=options.get("open-mode", "")[:1].lower() == "a")
                    self._targets[kind, task], self._maskers[kind, task] = files[path], own_masker()
                elif pattern in ("all", str(task)):
                    self._targets[kind, task] = kind

    def write(self, kind: int, task: int, data: bytes) -> None:
        """Whole lines, so that those of two tasks don't mix."""
        masker = self._maskers.get((kind, task))  # for a file. The rest passes the job's own
        data = self._rest.pop((kind, task), b"") + (masker.feed(data) if masker else data)
        if self._is_buffered:
            end = max(data.rfind(b"\n"), -1 if self._label_width else data.rfind(b"\r")) + 1
            if len(data) - end < LONGEST_LINE_BYTES:
                data, self._rest[kind, task] = data[:end], data[end:]
        self._emit(kind, task, data)

    def flush(self, task: int) -> None:
        for kind in (STDOUT, STDERR):
            masker = self._maskers.get((kind, task))
            self._emit(kind, task, self._rest.pop((kind, task), b"") + (masker.flush() if masker else b""))

    def _emit(self, kind: int, task: int, data: bytes) -> None:
        if data and self._label_width:
            lines = data.removesuffix(b"\n").split(b"\n")
            data = b"".join(b"%*d: %s\n" % (self._label_width, task, line) for line in lines)
        if data and (kind, task) in self._targets:
            with self._lock:
                write_all(self._targets[kind, task], data)
