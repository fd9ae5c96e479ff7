"""A stored token, with which this client calls one controller from then on."""

import json
import os
from pathlib import Path

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json
from jupyter_deque.model.errors import Invalid
from jupyter_deque.transport.home import LOGIN, default_home


def login(url: str, token: str) -> Json:
    """The controller's status. A token that it refuses is not stored."""
    url, token = url.strip().rstrip("/"), token.strip()
    if not token:
        raise Invalid("There is no token. An admin makes one with: deque token create --user NAME")
    status = dict(Connection(url, token).open("GET", "status", timeout_s=20).json())
    file = Path(default_home(), LOGIN)
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as note:
            json.dump({"url": url, "token": token}, note)
    except OSError as error:
        raise Invalid(f"Cannot write {file}: {error.strerror}. Set DEQUE_HOME elsewhere.") from None
    return status


def logout() -> bool:
    """Whether there was a log-in."""
    file = Path(default_home(), LOGIN)
    existed = file.exists()
    file.unlink(missing_ok=True)
    return existed
