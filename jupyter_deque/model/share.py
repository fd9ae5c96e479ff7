"""Who else may read a job or a job set."""

from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, Field

from jupyter_deque.model.base import Label, Model
from jupyter_deque.model.token import user_name

MAX_READERS = 100
MAX_SHARED_PER_USER = 10_000
"""Of pairs of a reader and a job or a job set."""


def _reader(name: str) -> str:
    if not name.startswith("@"):
        return user_name(name)
    if not name[1:].strip() or not name.isprintable():
        raise ValueError("A group is written as @NAME, such as @vision.")
    return name


Reader = Annotated[Label, AfterValidator(_reader)]
"""A user's name, or a group's after `@`."""


def names_of(user: str, groups: Collection[str]) -> set[str]:
    """Those under which something may be shared with this user."""
    return {user, *(f"@{group}" for group in groups)}


class ShareChange(Model):
    add: Annotated[list[Reader], Field(max_length=MAX_READERS)] = []
    """Users, and groups as `@NAME`."""
    remove: Annotated[list[Reader], Field(max_length=MAX_READERS)] = []
    remove_all: bool = False


class Share(Model):
    id: str
    """A job's, or a job set's such as `s7`."""
    name: str
    user: str
    """Its owner."""
    readers: list[str]
    """Users, and groups as `@NAME`."""
    set_readers: list[str] = []
    """Those who can read a job because its whole set is shared with them."""
    warnings: list[str] = []
