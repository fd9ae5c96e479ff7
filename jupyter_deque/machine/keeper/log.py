"""A task's output, on its way to the job's log."""

from __future__ import annotations

import os

TAIL_BYTES = 64 * 1024


class Log:
    """Past the cap, or on a full disk, the task runs on and only its last words are kept."""

    def __init__(self, path: str, cap_bytes: int) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self._room = cap_bytes - os.fstat(self._file).st_size
        self._tail = b""
        self._dropped = 0

    def write(self, data: bytes) -> None:
        if self._room > 0:
            written = self._append(data[: self._room])
            self._room -= written
            data = data[written:]
            if self._room == 0:
                self.say("This log has reached its cap. Its last lines follow when the job ends.")
        self._dropped += len(data)
        self._tail = (self._tail + data)[-TAIL_BYTES:]

    def say(self, sentence: str) -> None:
        """A line of Deque's own."""
        size = os.fstat(self._file).st_size
        fresh_line = size == 0 or os.pread(self._file, 1, size - 1) == b"\n"
        self._append((b"" if fresh_line else b"\n") + f"[deque] {sentence}\n".encode(errors="replace"))

    def last_line(self) -> str:
        end = os.pread(self._file, 1000, max(os.fstat(self._file).st_size - 1000, 0))
        return end.decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        if self._dropped:
            self.say(f"{self._dropped - len(self._tail)} bytes were left out. The output ended with:")
            self._append(self._tail)
        os.close(self._file)

    def _append(self, data: bytes) -> int:
        try:
            return os.write(self._file, data)
        except OSError:
            return 0
