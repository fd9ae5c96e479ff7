"""A log as a terminal would leave it, where progress bars redraw their lines. The panel has its own, `logText.ts`."""

import re

OPEN_LINES = 100
MAX_LINE_BYTES = 2**16
_CONTROL = re.compile(rb"(\r|\x08+|\x1b\[[0-9;?]{0,32}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")
_UNFINISHED = re.compile(rb"\x1b(\[[0-9;?]{0,32}|\][^\x07\x1b\n]{0,2000}\x1b?)?\Z")
_UP = re.compile(rb"\x1b\[(\d*)A")


class Screen:
    """Gives plain text, without colours. It holds back the last lines, which may yet be redrawn."""

    def __init__(self) -> None:
        self._lines, self._row = [b""], 0
        self._redraws = False
        self._unfinished = b""

    def feed(self, chunk: bytes) -> bytes:
        """The text that is now settled."""
        data = self._unfinished + chunk
        unfinished = _UNFINISHED.search(data)
        cut = unfinished.start() if unfinished else len(data)
        self._unfinished = data[cut:]
        is_plain = not any(byte in data for byte in b"\r\b\x1b")  # far quicker to find out than by the pattern
        for place, piece in enumerate([data] if is_plain else _CONTROL.split(data[:cut])):
            if place % 2:
                self._control(piece)
            else:
                self._print(piece)
        if len(self._lines[self._row]) > MAX_LINE_BYTES:
            return self.flush()
        count = max(len(self._lines) - OPEN_LINES, 0)
        settled, self._lines = self._lines[:count], self._lines[count:]
        self._row = max(self._row - count, 0)
        return b"\n".join([*settled, b""])

    def flush(self) -> bytes:
        """All that was held back."""
        text = b"\n".join(self._lines)
        self._lines, self._row = [b""], 0
        return text

    def _print(self, text: bytes) -> None:
        first, *later = text.split(b"\n")
        if first:
            self._lines[self._row] = first if self._redraws else self._lines[self._row] + first
            self._redraws = False
        if later:
            start = self._row + 1
            below = self._lines[start : start + len(later)]
            redrawn = [new or old for new, old in zip(later, below, strict=False)]
            self._lines[start : start + len(later)] = redrawn + later[len(below) :]
            self._row += len(later)
            self._redraws = not later[-1]

    def _control(self, code: bytes) -> None:
        if code == b"\r":
            self._redraws = True
        elif code.startswith(b"\b"):
            self._lines[self._row] = self._lines[self._row][: -len(code)]
        elif code == b"\x1b[2K":
            self._lines[self._row] = b""
        elif up := _UP.fullmatch(code):
            self._row, self._redraws = max(self._row - (int(up[1] or 0) or 1), 0), True


def as_shown(log: bytes) -> str:
    screen = Screen()
    return (screen.feed(log) + screen.flush()).decode(errors="replace")
