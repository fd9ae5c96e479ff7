"""Searches a job's whole log as it streams by, since the browser holds only its end."""

import json
from urllib.parse import urlencode

from jupyter_deque.client.screen import MAX_LINE_BYTES, Screen
from jupyter_deque.jupyter import upstream
from jupyter_deque.jupyter.proxy import ProxyHandler
from jupyter_deque.model.errors import Invalid

MAX_MATCHES = 500
AROUND_BYTES = 300


class Search:
    """Finds the lines that show a text, in either case of ASCII's letters."""

    def __init__(self, text: str) -> None:
        self.matches: list[dict[str, object]] = []
        self._wanted = text.encode().lower()
        self._screen = Screen()
        self._line = 1
        self._matched_line = 0
        self._rest = b""

    def feed(self, chunk: bytes) -> None:
        """An empty chunk ends the log."""
        data = self._rest + (self._screen.feed(chunk) if chunk else self._screen.flush())
        cut = data.rfind(b"\n") + 1
        if chunk and len(data) - cut < MAX_LINE_BYTES:
            data, self._rest = data[:cut], data[cut:]
        else:  # a match may straddle the break in an endless line
            self._rest = data[max(cut, len(data) - len(self._wanted)) :]
        folded = data.lower()
        counted = 0
        at = 0
        while len(self.matches) < MAX_MATCHES and (at := folded.find(self._wanted, at)) >= 0:
            self._line += data.count(b"\n", counted, at)
            counted = at
            if self._line != self._matched_line:
                self._matched_line = self._line
                self.matches.append({"line": self._line, "text": _around(data, at, at + len(self._wanted))})
            at = data.find(b"\n", at) + 1 or len(data)
        self._line += data.count(b"\n", counted)


def _around(data: bytes, start: int, end: int) -> str:
    before = data[max(start - AROUND_BYTES, 0) : start].rpartition(b"\n")[2]
    after = data[end : end + AROUND_BYTES].partition(b"\n")[0]
    return (before + data[start:end] + after).decode(errors="replace")


class LogSearchHandler(ProxyHandler):
    async def pass_on(self) -> None:
        if not (text := self.get_query_argument("text", "", strip=False)):
            raise Invalid("Give the text to look for, like ?text=error.")
        search, query = Search(text), urlencode([("rank", rank) for rank in self.get_query_arguments("rank")])
        async with upstream.ask("GET", f"jobs/{self.path_args[0]}/logs?{query}") as answer:
            await upstream.raise_refusal(answer)
            async for chunk in answer.chunks():
                search.feed(chunk)
                if len(search.matches) == MAX_MATCHES:
                    break
        search.feed(b"")
        self.write(json.dumps({"matches": search.matches, "complete": len(search.matches) < MAX_MATCHES}))
