"""A task's output, on its way to the job's log."""

import os

TAIL_BYTES = 64 * 1024
LARGE_BYTES = 2**25
LOOK_EVERY_BYTES = 2**20


def is_crowding(log: int | os.PathLike[str]) -> bool:
    """Whether a large log takes more of its disk than is left for all the others. It must not grow then."""
    try:
        if (size := os.stat(log).st_size) < LARGE_BYTES:
            return False
        disk = os.statvfs(log)
    except OSError:
        return False
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < size  # some file systems give no figures


class Log:
    """Past the cap, or while the disk is short, the task runs on and only its last words are kept."""

    def __init__(self, path: str, cap_bytes: int, secrets: list[str] | None = None) -> None:
        self._masker = None
        if secrets:
            from jupyter_deque.payload.masking import Masker  # other keepers need not load it

            self._masker = Masker(secrets)
        self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self._bytes_left = cap_bytes - os.fstat(self._file).st_size
        self._tail = b""  # the newest of what is not written yet
        self._dropped = 0  # what came before that
        self._since_look = 0

    def write(self, data: bytes) -> None:
        self._take(self._masker.feed(data) if self._masker else data)

    def flush(self) -> None:
        """Once a program has ended, its last bytes begin no secret."""
        if self._masker:
            self._take(self._masker.flush())

    def _take(self, data: bytes) -> None:
        self._tail += data
        if self._bytes_left > 0 and not self._must_pause() and self._owns_up():
            written = self._append(self._tail[: self._bytes_left])
            self._bytes_left, self._since_look = self._bytes_left - written, self._since_look + written
            self._tail = self._tail[written:]
            if self._bytes_left == 0:
                self.say("This log has reached its cap. Its last lines follow when the job ends.")
        self._dropped += max(len(self._tail) - TAIL_BYTES, 0)
        self._tail = self._tail[-TAIL_BYTES:]

    def _must_pause(self) -> bool:
        if self._since_look >= LOOK_EVERY_BYTES and not is_crowding(self._file):
            self._since_look = 0
        return self._since_look >= LOOK_EVERY_BYTES

    def _owns_up(self) -> bool:
        """Whether the log has no gap that it is silent about."""
        if self._dropped and self.say(f"{self._dropped} bytes were left out, for want of disk space."):
            self._dropped = 0
        return not self._dropped

    def say(self, sentence: str) -> bool:
        """A line of Deque's own. Whether it was written."""
        size = os.fstat(self._file).st_size
        fresh_line = size == 0 or os.pread(self._file, 1, size - 1) == b"\n"
        line = (b"" if fresh_line else b"\n") + f"[deque] {sentence}\n".encode(errors="replace")
        return self._append(line) == len(line)

    def last_line(self) -> str:
        end = os.pread(self._file, 1000, max(os.fstat(self._file).st_size - 1000, 0)) + self._tail
        return end[-1000:].decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        if self._dropped or (self._tail and self._bytes_left <= 0):
            self.say(f"{self._dropped} bytes were left out. The output ended with:")
        if self._tail:
            self._append(self._tail)
        os.close(self._file)

    def _append(self, data: bytes) -> int:
        try:
            return os.write(self._file, data)
        except OSError:
            return 0
