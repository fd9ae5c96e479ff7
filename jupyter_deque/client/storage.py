"""Freeing the controller's disk."""

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json


def delete_older_than(connection: Connection, age: object, user: str | None, all_users: bool, dry_run: bool) -> Json:
    body = {"older_than": age, "user": user, "all_users": all_users, "dry_run": dry_run}
    return dict(connection.open("POST", "deletions", body, timeout_s=None).json())  # there may be a great many
