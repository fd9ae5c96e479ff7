"""Tells, in a task's own process, whether its source needs looking after. As a rule nothing has changed."""

from __future__ import annotations

import json
import os

from jupyter_deque.content.stamps import stamp_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode


def command_for(code: FrozenCode, verb: str) -> list[str]:
    """One of `node.submitted.program`'s."""
    return [*code["program"], json.dumps(code), verb]


def is_as_submitted(code: FrozenCode) -> bool:
    """And has been since the task began, as far as is known."""
    if not code["stamp"] or code["snapshot"] or os.path.exists(f"{code['scratch']}/changed"):
        return False
    try:
        with open(f"{code['store']}/{code['key']}", "rb") as tree:
            rows = json.loads(b"[%s]" % b",".join(tree))
        names = (row[0].partition("/") for row in rows if row and row[1] == "file")
        return stamp_of(f"{code['roots'][int(number)]}/{name}" for number, _, name in names) == code["stamp"]
    except (OSError, ValueError, IndexError):
        return False
