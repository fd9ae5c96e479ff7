"""Takes the values of a job's secrets out of what it prints, also where one spans two writes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Any
from urllib.parse import quote

NAMES = "DEQUE_SECRETS"
"""The variable that lists those which are secrets."""
SECRETS_SCRIPT = "secrets.sh"
"""In the task's private folder, for a container's start script. Its engine would show variables to others."""
MASK = b"***"
SHORTEST_PART_CHARS = 16  # a shorter part of a secret, such as a line with a brace, gives little away
_OPAQUE = {f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp")}
_OPAQUE |= {"application/pdf", "application/vnd.jupyter.widget-view+json"}
"""Base64 and ids, in which a short secret turns up by chance."""


def own_secrets() -> dict[str, str]:
    """Those of the job that this process is in."""
    return {name: os.environ[name] for name in os.environ.get(NAMES, "").split(",") if os.environ.get(name)}


def _forms(value: str) -> set[str]:
    """As programs print it: plain, in JSON or a `repr`, in a URL, a line at a time, or cut short."""
    parts = {line for line in map(str.strip, value.splitlines()) if len(line) >= SHORTEST_PART_CHARS}
    # Tables cut a long text, as pandas does at 50 characters.
    parts |= {
        f"{value[:end]}{dots}" for end in range(SHORTEST_PART_CHARS, min(len(value), 100)) for dots in ("...", "…")
    }
    return {value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(value), quote(value, safe=""), *parts}


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


class Masker:
    """For one stream. It holds back only an end that may be the beginning of a secret."""

    def __init__(self, values: Iterable[str]) -> None:
        self._forms = sorted({_encoded(form) for value in values for form in _forms(value)}, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._forms))) if self._forms else None
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        if not self._pattern:
            return data
        data, parts, done = self._held + data, [], 0
        undecided = self._beginnings(data)
        hold_from = min(undecided)
        for match in self._pattern.finditer(data):
            if match.start() >= hold_from:
                break
            parts += [data[done : match.start()], MASK]
            if (done := match.end()) > hold_from:
                hold_from = min(start for start in undecided if start >= done)
        self._held = data[hold_from:]
        return b"".join([*parts, data[done:hold_from]])

    def _beginnings(self, data: bytes) -> list[int]:
        """Where a secret may begin that is not whole yet."""
        view, starts = memoryview(data), [len(data)]
        for form in self._forms:
            start = max(len(data) - len(form), -1)
            while (start := data.find(form[0], start + 1)) >= 0:
                if form.startswith(view[start:]):
                    starts.append(start)
        return starts

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self.mask(held)

    def mask(self, whole: bytes) -> bytes:
        return self._pattern.sub(MASK, whole) if self._pattern else whole

    def feed_text(self, text: str) -> str:
        return _decoded(self.feed(_encoded(text))) if self._pattern else text

    def flush_text(self) -> str:
        return _decoded(self.flush())


def own_masker() -> Masker:
    return Masker(own_secrets().values())


_shared_masker = cache(own_masker)


def masked(value: Any) -> Any:
    """A text, or JSON such as a notebook's output, without this job's secrets."""
    if NAMES not in os.environ:
        return value
    if isinstance(value, str):
        return _decoded(_shared_masker().mask(_encoded(value)))
    if isinstance(value, list):
        return [masked(item) for item in value]
    if isinstance(value, dict):
        return {masked(key): item if key in _OPAQUE else masked(item) for key, item in value.items()}
    return value
