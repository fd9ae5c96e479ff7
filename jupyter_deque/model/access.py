"""Who may use a template or a queue."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated

from pydantic import BeforeValidator, Field

from jupyter_deque.model.base import Label, Model, comma_list

People = Annotated[list[Label], Field(max_length=10_000), BeforeValidator(comma_list)]


class Access(Model):
    users: People = []
    """With no users and no groups, it is for everyone."""
    groups: People = []

    def admits(self, user: str, groups: Collection[str]) -> bool:
        return not (self.users or self.groups) or user in self.users or any(group in groups for group in self.groups)
