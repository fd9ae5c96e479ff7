"""A cell's output as it comes, from its job's log."""

import codecs
import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from IPython.display import DisplayHandle, clear_output, publish_display_data

from jupyter_deque.client import following
from jupyter_deque.client.connection import Broken, Connection, query
from jupyter_deque.client.following import Json, Outage, patiently
from jupyter_deque.jupyter.magics.tables import job_line
from jupyter_deque.model.errors import NotFound, Unreachable
from jupyter_deque.payload import cell, cell_worker

SILENCE_S = 1.0
"""After so long with no output, the job is looked at."""
_STARTS = [cell.MARK.encode(), cell_worker.MARK.encode()]
_LONGEST_MARK_BYTES = 1000
_MARK = re.compile(
    rb"%s(?P<display>\d+-\d+)\] .*\n|%s(?P<cell>\d+) (?P<event>begins|has ended)\]\n" % tuple(map(re.escape, _STARTS))
)


def route_to(job: Json, file: str) -> str:
    """For a file beside its variables."""
    return posixpath.join(f"jobs/{job['id']}/outputs", job["variables_folder"], file)


def is_waiting(job: Json) -> bool:
    return job["state"] == "pending" or bool(job["suspended"] and job["suspended"]["is_waiting"])


class WaitLine:
    """Says why a job waits, while it does."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, job: Json) -> None:
        if not is_waiting(job):
            self.hide()
        elif self._handle:
            self._handle.update(job_line(job), raw=True)
        else:
            self._handle = DisplayHandle()
            self._handle.display(job_line(job), raw=True)

    def hide(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)
        self._handle = None


def _unfinished_mark(text: bytes) -> int:
    """Where one may begin whose rest is on its way."""
    start = max(text.rfind(b"\n") + 1, len(text) - _LONGEST_MARK_BYTES)
    while (start := text.find(b"[", start)) >= 0:
        if any(text.startswith(mark, start) or mark.startswith(text[start:]) for mark in _STARTS):
            return start
        start += 1
    return len(text)


class Output:
    """Of the job's cell with this number. Its log is read from `offset`."""

    def __init__(self, connection: Connection, job: Json, number: int = 1, offset: int = 0) -> None:
        self._connection = connection
        self.job = job
        self.number = number
        self.offset = offset
        self.has_begun = number == 1
        self.has_ended = False
        """And its job waits for another."""
        self._held = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = WaitLine()

    @classmethod
    def of_last_cell(cls, connection: Connection, job: Json) -> "Output":
        number, start, offset, held = 1, 0, 0, b""
        for chunk in following.read_log(connection, job["id"]):
            text = held + chunk
            for match in _MARK.finditer(text):
                if match["event"] == b"begins" and int(match["cell"]) > number:
                    number, start = int(match["cell"]), offset - len(held) + match.start()
            held = text[_unfinished_mark(text) :]
            offset += len(chunk)
        return cls(connection, job, number, start)

    def show(self) -> Iterator[Json]:
        """Until the cell or its job has ended. It yields the job whenever there has been no output for a while."""
        outage = Outage()
        try:
            while True:
                is_last = bool(self.job["ended_at"])
                self._line.show(self.job)
                try:
                    is_whole = self._read(follow=not is_last)
                    outage.over()
                except Unreachable as error:
                    outage.pause(error)
                    is_whole = False
                if self.has_ended or (is_last and is_whole):
                    self._print(self._held)
                    return
                self.job = patiently(self._connection, "GET", f"jobs/{self.job['id']}")
                yield self.job
        finally:
            self._line.hide()

    def _read(self, *, follow: bool) -> bool:
        """Returns whether it has all that the log had when it began."""
        route = f"jobs/{self.job['id']}/logs{query(offset=self.offset, follow=int(follow))}"
        response = self._connection.open("GET", route, start=False)
        if follow:
            response.give_up_after(SILENCE_S)
        look_at = time.monotonic() + SILENCE_S
        with suppress(Broken):
            for chunk in response.chunks():
                self._line.hide()
                self._take(chunk)
                if self.has_ended or (follow and self.number > 1 and time.monotonic() > look_at):
                    break
        response.close()
        return self.offset >= int(response.headers["deque-log-size"])

    def _take(self, chunk: bytes) -> None:
        text, self._held = self._held + chunk, b""
        self.offset += len(chunk)
        while match := _MARK.search(text):
            self._print(text[: match.start()])
            text = text[match.end() :]
            if match["display"]:
                self._display(match["display"].decode())
            elif int(match["cell"]) != self.number:
                self._print(match[0])
            elif match["event"] == b"begins":
                self.has_begun = True
            else:
                self.has_ended = True
                self.offset -= len(text)
                return
        cut = _unfinished_mark(text)
        self._print(text[:cut])
        self._held = text[cut:]

    def _print(self, data: bytes) -> None:
        if data and self.has_begun:
            print(self._decoder.decode(data), end="", flush=True)

    def _display(self, name: str) -> None:
        with suppress(NotFound):  # the cell printed such a line itself
            output = patiently(self._connection, "GET", route_to(self.job, f"{cell.DISPLAYS}/{name}.json"))
            if output.get("clear"):
                clear_output(wait=output["wait"])
            else:
                publish_display_data(**output)
