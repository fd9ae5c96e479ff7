"""Tells whether a task's source needs looking after. As a rule nothing has changed."""

from __future__ import annotations

import _thread
import json
import os

from jupyter_deque.content.stamps import stamp_of
from jupyter_deque.node.libc import use_files_as

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_deque.protocol.task_file import AccountIds
    from jupyter_deque.protocol.tasks import FrozenCode

MAX_TREE_BYTES = 2**24
PATIENCE_S = 1.0


def command_for(code: FrozenCode, verb: str) -> list[str]:
    """One of `node.submitted.program`'s."""
    return [*code["program"], json.dumps(code), verb]


def is_as_submitted(code: FrozenCode) -> bool:
    """And has been since the task began, as far as is known."""
    if not code["stamp"] or code["snapshot"] or os.path.exists(f"{code['scratch']}/changed"):
        return False
    if os.path.exists(f"{code['journal']}-new"):
        return False
    if (step := code.get("step")) and (step["has_other_programs"] or os.path.exists(step["written"])):
        return False
    try:
        with open(f"{code['store']}/{code['key']}", "rb") as tree:
            rows = json.loads(b"[%s]" % b",".join(tree.read(MAX_TREE_BYTES).splitlines()))
        names = (row[0].partition("/") for row in rows if row and row[1] == "file")
        return stamp_of(f"{code['roots'][int(number)]}/{name}" for number, _, name in names) == code["stamp"]
    except (OSError, ValueError, IndexError):
        return False


def needs_finishing(code: FrozenCode, account: AccountIds | None) -> bool:
    """Asked by the keeper, since a process for this would add a third to the time until the next job starts.

    A thread looks, because the user's mount may hang. Whatever it can't tell is left to that process.
    """
    answers: list[bool] = []
    done = _thread.allocate_lock()

    def look() -> None:
        try:
            answers.append((not account or use_files_as(**account)) and is_as_submitted(code))
        finally:
            done.release()

    try:
        done.acquire()
        _thread.start_new_thread(look, ())
    except RuntimeError:  # the host has no thread to spare
        return True
    done.acquire(timeout=PATIENCE_S)
    return not any(answers)
