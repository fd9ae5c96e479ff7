"""Letting others read a job, a sweep or a flow."""

from collections.abc import Iterable

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json, route_of


def _route(id: int | str) -> str:
    return f"{route_of(id)}/share"


def _names(readers: Iterable[str]) -> list[str]:
    return [name.strip() for text in readers for name in text.split(",")]


def share(connection: Connection, id: int | str, readers: Iterable[str]) -> Json:
    """With no readers, it only asks who can read it."""
    if names := _names(readers):
        return dict(connection.request("POST", _route(id), {"add": names}))
    return dict(connection.request("GET", _route(id)))


def revoke(connection: Connection, id: int | str, readers: Iterable[str]) -> Json:
    """With no readers, from everyone."""
    names = _names(readers)
    return dict(connection.request("POST", _route(id), {"remove": names, "remove_all": not names}))


def list_shares(connection: Connection) -> list[Json]:
    """Newest first."""
    found: dict[str, Json] = {}
    page = connection.request("GET", "shares")
    while any(share["id"] not in found for share in page):
        found |= {share["id"]: share for share in page}
        # A set has its first job's id, so a page may end between the two.
        page = connection.request("GET", f"shares?before={int(page[-1]['id'].lstrip('sf')) + 1}")
    return list(found.values())
