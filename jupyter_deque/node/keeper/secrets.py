"""Hands a task its secrets. The node's copy goes as the task starts, and a container's as it ends."""

from __future__ import annotations

import os

from jupyter_deque.node.keeper.folder import TaskFolder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_deque.protocol.task_file import TaskFile


def take_secrets(folder: TaskFolder, task: TaskFile) -> list[str]:
    """Returns their values."""
    if not (secrets := folder.read("secrets")):
        return []
    os.unlink(os.path.join(folder.path, "secrets.json"))
    if not task["in_container"]:
        task["variables"] |= secrets
        return list(secrets.values())
    from shlex import quote  # other keepers need not load these

    from jupyter_deque.payload.masking import SECRETS_SCRIPT

    script = f"{task['sockets']}/{SECRETS_SCRIPT}"
    with open(os.open(script, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        if account := task["account"]:
            os.fchown(file.fileno(), account["uid"], account["gid"])
        file.write("".join(f"export {name}={quote(value)}\n" for name, value in secrets.items()).encode())
    return list(secrets.values())


def remove_secrets(task: TaskFile) -> None:
    from jupyter_deque.payload.masking import SECRETS_SCRIPT

    try:
        os.unlink(f"{task['sockets']}/{SECRETS_SCRIPT}")
    except OSError:
        return  # it is in no container, or its folder has gone
