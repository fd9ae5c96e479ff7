"""A saved text that holds a secret has its name in its place, and gets the value of the job that loads it."""

from __future__ import annotations

import json
import os
import re

from .masking import own_secrets

SHORTEST_CHARS = 8  # a shorter value turns up in other texts by chance, and they must not change with it
_MARK = "$"


class StandIns:
    def __init__(self, secrets: dict[str, str]) -> None:
        self._names = {value: name for name, value in secrets.items()}
        self._pattern = re.compile(f"({'|'.join(map(re.escape, sorted(self._names, key=len, reverse=True)))})")

    def stand_in_for(self, text: str) -> str | None:
        if len(parts := self._pattern.split(text)) == 1:
            return None
        parts[1::2] = [self._names[value] for value in parts[1::2]]
        return _MARK + json.dumps(parts)


def own_stand_ins() -> StandIns | None:
    secrets = {name: value for name, value in own_secrets().items() if len(value) >= SHORTEST_CHARS}
    return StandIns(secrets) if secrets else None


def is_stand_in(place: object) -> bool:
    return isinstance(place, str) and place.startswith(_MARK)


def text_of(stand_in: str) -> str:
    parts = json.loads(stand_in[1:])
    if missing := [name for name in parts[1::2] if name not in os.environ]:
        raise ValueError(f"it holds the secret {missing[0]}, which is not set here")
    parts[1::2] = [os.environ[name] for name in parts[1::2]]
    return "".join(parts)
