"""What a job's owner is told of its source: in its log, and in the reports that `deque show` draws on."""

import json
import os
from typing import TYPE_CHECKING

from jupyter_deque.content.listing import shown

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode

MAX_NAMED = 20


def say(sentence: str) -> None:
    print(f"[deque] {sentence}", flush=True)


def report(code: "FrozenCode", **entry: object) -> None:
    with open(code["reports"], "a") as file:
        file.write(f"\n{json.dumps(entry)}\n")


def names_of(code: "FrozenCode", paths: list[str]) -> list[str]:
    return [shown(path.removeprefix(os.path.join(code["roots"][0], ""))) for path in sorted(paths)]
