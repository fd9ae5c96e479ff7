"""Looks up users and groups. A directory service can be slow, so that happens on threads."""

import asyncio
import os
import time
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, TypeVar

from jupyter_deque.controller.auth import identity
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.settings import Controller
from jupyter_deque.model.access import Access
from jupyter_deque.model.probe import Trust
from jupyter_deque.model.token import Token
from jupyter_deque.node.accounts import Account
from jupyter_deque.transport.background import in_thread, spawn, start

T = TypeVar("T")
OWNER_GOOD_FOR_S = 10


class Directory:
    def __init__(self, settings: Controller, tokens: Mapping[str, Token] | None = None) -> None:
        """Whoever has one of the `tokens` is a user, with or without an account."""
        self._settings, self._tokens = settings, {} if tokens is None else tokens
        self._under_way: dict[Hashable, asyncio.Task[Any]] = {}
        self._owners: dict[str, tuple[Account, float]] = {}

    async def _look_up(self, key: Hashable, work: Callable[[], T]) -> T:
        """Callers who ask the same meanwhile share the answer, so a service that hangs costs one thread for each."""
        if key not in self._under_way:
            self._under_way[key] = start(in_thread(work))
            self._under_way[key].add_done_callback(lambda _: self._under_way.pop(key))
        found: T = await asyncio.shield(self._under_way[key])
        return found

    async def local_caller(self, uid: int) -> Caller:
        if uid in (0, os.geteuid()):  # root can use the owner's files anyway
            return identity.owner()
        return await self._look_up(uid, partial(identity.local_caller, uid, self._settings))

    async def remote_caller(self, name: str) -> Caller:
        return await self._look_up(name, partial(identity.remote_caller, name))

    async def submitter(self, name: str, trust: Trust) -> Caller:
        if trust == "owner" and name == identity.owner().name:
            return identity.owner()
        return await self._look_up((name, trust), partial(identity.submitter, name, trust))

    async def unknown_people(self, access: Access) -> list[str]:
        holders = {token.facts.user for token in self._tokens.values()}
        others = Access(users=[name for name in access.users if name not in holders], groups=access.groups)
        return await in_thread(partial(identity.unknown_people, others, self._settings))

    async def learn_files_owner(self, user: str) -> None:
        """So that `files_owner` needn't wait."""
        if self._is_stale(user):
            account = await self._look_up(("owner", user), partial(identity.files_owner, user, self._settings))
            self._owners[user] = account, time.monotonic()

    def files_owner(self, user: str) -> Account:
        """As it was last learnt. It is learnt at the start for those with active jobs, and at each submission."""
        if user not in self._owners:
            self._owners[user] = identity.files_owner(user, self._settings), time.monotonic()
        elif self._is_stale(user):
            spawn(self.learn_files_owner(user))
        return self._owners[user][0]

    def _is_stale(self, user: str) -> bool:
        return user not in self._owners or time.monotonic() > self._owners[user][1] + OWNER_GOOD_FOR_S
