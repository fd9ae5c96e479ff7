"""A job on its way in."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import FilesNeeded
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.spec import masked
from jupyter_deque.node.accounts import Account

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

P = ParamSpec("P")
T = TypeVar("T")


class Looking(Exception):
    """Admission starts over once this look at a path has ended."""

    def __init__(self, look: asyncio.Task[Any]) -> None:
        self.look = look


@dataclass
class Looks:
    """What the passes over one submission have found at its paths."""

    core: Core
    user: str
    _made: dict[str, asyncio.Task[Any]] = field(default_factory=dict)

    def at(self, path: str, function: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
        """What the call, which touches `path`, gives or raises. The first time, it is begun and Looking is raised."""
        key = repr((function, args, keywords))
        if key not in self._made:
            look = self.core.user_paths.look(self.user, path, partial(function, *args, **keywords))
            self._made[key] = asyncio.create_task(look)
            raise Looking(self._made[key])
        found: T = self._made[key].result()
        return found


@dataclass
class Draft:
    core: Core
    caller: Caller
    origin: Origin
    looks: Looks
    is_preview: bool = False
    asked: set[tuple[str, int]] = field(default_factory=set)
    """What earlier passes over this submission have asked the nodes."""
    sets_time_limit: bool = True
    may_be_pod: bool = False
    account: Account | None = None
    """The caller's, if the job can only run on the controller's host, whose files then settle things at once."""
    warnings: list[str] = field(default_factory=list)

    @property
    def mount_roots(self) -> list[str] | None:
        return None if self.caller.admin else list(self.core.settings.mount_roots)

    def warn(self, *sentences: str) -> None:
        self.warnings += [sentence for sentence in dict.fromkeys(sentences) if sentence not in self.warnings]


def files_needed(spec: Json, what: str) -> FilesNeeded:
    """The controller opens none of a user's files. Deque's clients answer this by reading them and asking again."""
    message = f"The request lacks {what}. Submit it with the deque command or the Python client."
    return FilesNeeded(message, spec=masked(spec))
