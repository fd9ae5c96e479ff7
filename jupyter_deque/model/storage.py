"""What takes the controller's disk, and who must stop adding to it first."""

from collections.abc import Mapping
from typing import Literal

from jupyter_deque.model.base import Model, Time
from jupyter_deque.model.job import State

LARGEST_DEFAULT_RESERVE_BYTES = 10 * 2**30
WARN_AT = 2
"""Times the free space at which new jobs are turned away."""


class Stored(Model):
    kind: Literal["job", "code", "environments", "datasets", "database"]
    """`job`: its log and output. `code`: a user's snapshots, data sets and cells' variables.

    `datasets`: the copies that this host keeps as a node.
    """
    size_bytes: int
    user: str | None = None
    job: int | None = None
    name: str | None = None
    state: State | None = None
    ended_at: Time | None = None


class UsersStorage(Model):
    user: str
    size_bytes: int
    turned_away: bool
    """Their new jobs are refused, and their waiting ones don't start."""


class Storage(Model):
    disk_bytes: int
    free_bytes: int
    reserve_bytes: int
    items: list[Stored]
    """Largest first: the caller's own, or for an admin all."""
    users: list[UsersStorage]
    """Largest first."""
    warnings: list[str]


class Deletion(Model):
    jobs: list[int]
    """Those that were deleted, or in a dry run would be."""
    size_bytes: int
    kept: list[str]
    """Why each of the others must stay."""


def default_reserve(disk_bytes: int) -> int:
    return min(disk_bytes // 10, LARGEST_DEFAULT_RESERVE_BYTES)


def space_needed(sizes: Mapping[str, int], reserve_bytes: int) -> dict[str, int]:
    """How much must be free for each user's jobs to be taken.

    The largest needs the whole reserve, and the others their share of it. Nobody needs more than they take.
    """
    largest = max(sizes.values(), default=0)
    return {user: min(size, reserve_bytes * size // largest) for user, size in sizes.items() if size}
