"""How data sets are named: by users, and on a node's disk. Standard library only, for the client and for pods."""

import re

LATEST = "latest"
PODS = ""
"""The account of all pods. What they see is decided by their mounts."""
_REFERENCE = re.compile(rf"((?:[^/.~][^/]*/)?[A-Za-z0-9][\w.-]{{0,62}})(?:@({LATEST}|[0-9]{{1,9}}))?")


def split_reference(text: str) -> tuple[str, str | None] | None:
    """Of NAME or OWNER/NAME, with or without @VERSION. None for what can only be a path."""
    match = _REFERENCE.fullmatch(text)
    return (match[1], match[2]) if match else None


def gate_of(cache: str, folder: str, account: str) -> str:
    """In a node's cache, the folder around a version's data, which only that account can enter."""
    return f"{cache}/{folder}/for-{account}"


def stamp_of(cache: str, folder: str, account: str) -> str:
    """A file that is there once all of that data is."""
    return f"{cache}/{folder}/stamp-{account}"
