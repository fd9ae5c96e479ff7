"""Schedules, for the CLI, the Python API and the server extension alike."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jupyter_deque.client import submission
from jupyter_deque.client.connection import Connection, query, segment
from jupyter_deque.client.following import Json
from jupyter_deque.model.errors import NotFound
from jupyter_deque.submit.gather import own_time_zone
from jupyter_deque.submit.shell import Shell


def local_timezone() -> str:
    """UTC where this host's has no name."""
    try:
        return ZoneInfo(own_time_zone()).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return "UTC"


def set_schedule(connection: Connection, name: str, timing: Json, spec: Json, shell: Shell) -> Json:
    """With an empty `spec`, one that exists keeps what it submits. A new one has this host's time zone by default."""
    timing = {key: value for key, value in timing.items() if value is not None}
    try:
        old = connection.request("GET", route := f"schedules/{segment(name)}")
        if not spec:
            return dict(connection.request("PUT", route, timing))
    except NotFound:
        old = None
    timing = timing if old else {"timezone": local_timezone()} | timing
    return dict(submission.submit(connection, spec, shell, route=f"schedules{query(name=name, **timing)}"))


def act_on(connection: Connection, name: str, verb: str) -> Json:
    return dict(connection.request("POST", f"schedules/{segment(name)}/{verb}"))
