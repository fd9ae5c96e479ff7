"""Which template or environment a name means, and which one a change is made to.

NAME is the caller's own, or else an admin's, or else a built-in one, or else the one that a colleague has shared
with them. OWNER/NAME picks exactly.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from typing import Generic, TypeVar

from jupyter_deque.controller.auth.identity import Caller, is_listed_admin, owner
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.named import NamedRepository, check_revision, look_up
from jupyter_deque.model.access import Owned
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, NotFound, needs_exact_name
from jupyter_deque.model.text import listing
from jupyter_deque.node.accounts import find_account
from jupyter_deque.protocol.api import NEW, Clone

T = TypeVar("T", bound=Owned)
PEOPLE = {"users", "groups"}


class Rank(IntEnum):
    """The lowest gets the bare name."""

    OWN = 0
    ADMINS = 1
    BUILT_IN = 2
    SHARED = 3
    OVERSEEN = 4
    """An admin sees it, though it was not shared with them. No bare name leads to it."""


def _rank(caller: Caller, entry: Owned) -> Rank | None:
    if entry.owner == caller.name:
        return Rank.OWN
    if not caller.may_use(entry):
        return None
    if entry.owner is None:
        return Rank.BUILT_IN
    if entry.by_admin and not entry.is_private:
        return Rank.ADMINS
    return Rank.SHARED if entry.admits(caller.name, caller.groups) else Rank.OVERSEEN


class Visible(Generic[T]):
    """The things of one kind that one caller can name."""

    def __init__(self, noun: str, caller: Caller, entries: Iterable[T]) -> None:
        self._noun, self._caller = noun, caller
        # By the name in small letters, since a kernel's name knows no letter case.
        self._namesakes: dict[str, list[tuple[Rank, T]]] = defaultdict(list)
        for entry in entries:
            if (rank := _rank(caller, entry)) is not None:
                self._namesakes[entry.name.lower()].append((rank, entry))

    def _called(self, name: str) -> list[tuple[Rank, T]]:
        return [(rank, entry) for rank, entry in self._namesakes.get(name.lower(), []) if entry.name == name]

    def matches(self, name: str, worst: Rank = Rank.SHARED) -> list[T]:
        """More than one where the name is ambiguous."""
        whose, is_exact, bare = name.rpartition("/")
        called = self._called(bare)
        if is_exact:
            return [entry for _, entry in called if entry.owner == whose]
        best = min([worst, *(rank for rank, _ in called)])
        return [entry for rank, entry in called if rank == best]

    def find(self, name: str, worst: Rank = Rank.SHARED) -> T | None:
        found = self.matches(name, worst)
        if len(found) > 1:
            choices = listing(sorted(entry.exact_name for entry in found))
            raise Conflict(f'There is more than one {self._noun} "{name}". Name one of: {choices}.')
        return found[0] if found else None

    def get(self, name: str) -> T:
        if found := self.find(name):
            return found
        if others := [entry.exact_name for _, entry in self._called(name)]:
            raise NotFound(f'There is no {self._noun} "{name}" for you. Name one of: {listing(sorted(others))}.')
        return look_up(self._noun, name, self.by_name())

    def name_of(self, entry: T) -> str:
        """The shortest that leads the caller to it."""
        alike = self._namesakes.get(entry.name.lower(), [])
        rivals = [rank for rank, other in alike if other.owner != entry.owner and rank <= Rank.SHARED]
        if rivals and _rank(self._caller, entry) == Rank.SHARED:
            return entry.exact_name
        return entry.name if self.matches(entry.name) == [entry] else entry.exact_name

    def name_of_used(self, recorded: str, user: str) -> str | None:
        """What the caller calls the one that a job of this user's had. None if it is not theirs to see.

        It was recorded as OWNER/NAME, unless it is built in, or the job is from when no two had one name."""
        whose, _, bare = recorded.rpartition("/")
        for _, entry in sorted(self._called(bare), key=lambda pair: (bool(pair[1].owner), pair[1].owner != user)):
            if entry.owner == whose or (not whose and (entry.owner in (None, user) or not entry.is_private)):
                return self.name_of(entry)
        if whose == self._caller.name and not self.matches(bare):
            return bare
        return recorded if self._caller.may_manage(user) else None

    def by_name(self) -> dict[str, T]:
        """A built-in one has no other name, so it is left out where another hides it."""
        entries = (entry for alike in self._namesakes.values() for _, entry in alike)
        return {self.name_of(entry): entry for entry in entries if entry.owner or self.matches(entry.name) == [entry]}

    def to_change(self, name: str, revision: str | None, *, is_whole: bool) -> T | None:
        """None where the change makes a new one, which takes a change that `is_whole`.

        So what a user defines under a bare name never lands on another's, nor what an admin does on a user's."""
        whose, is_exact, bare = name.rpartition("/")
        Clone.parse({"name": bare})
        may_be_new = is_whole and revision in (None, NEW) and (not is_exact or whose == self._caller.name)
        old = self.find(name, Rank.BUILT_IN if self._caller.admin else Rank.OWN) if may_be_new else self.get(name)
        if old:
            self._require_right(name, old)
        check_revision(self._noun, name, old, revision)
        return old

    def to_delete(self, name: str) -> T:
        self._require_right(name, entry := self.get(name))
        return entry

    def _require_right(self, name: str, entry: T) -> None:
        self._caller.require_owner(entry.owner, f'{self._noun.capitalize()} "{name}"')
        if "/" not in name and _rank(self._caller, entry) == Rank.SHARED:
            raise needs_exact_name(self._noun, name, str(entry.owner))

    def ownership(self, name: str, old: T | None, people: Json) -> Json:
        """The fields that say whose it is and who may use it, after a change that gives these `users` and `groups`."""
        caller = self._caller
        if old:
            return people | ({"by_admin": caller.admin} if old.owner == caller.name else {})
        is_shared = caller.admin or "users" in people or people.get("groups")
        audience = people if is_shared else {"users": [caller.name], "groups": []}  # it may hold a token
        return audience | {"name": name.rpartition("/")[2], "owner": caller.name, "by_admin": caller.admin}

    def hidden_by(self, new: T) -> list[str]:
        """A warning, where a new one takes its name from others."""
        others = [entry.exact_name if entry.owner else "the built-in one" for _, entry in self._called(new.name)]
        if not others:
            return []
        return [f'This is a new {self._noun}, and "{new.name}" now means it for you, not {listing(sorted(others))}.']


class OwnedCatalog(NamedRepository[T]):
    """Keyed by OWNER/NAME. `is_admin` judges the owners of those that were stored without that fact."""

    def __init__(self, model: type[T], database: Database, events: Events, is_admin: Callable[[str], bool]) -> None:
        super().__init__(model, database, events, key="exact_name")
        is_admin = cache(is_admin)
        for key, entry in self.entries.items():
            if entry.owner and entry.by_admin is None:
                self.entries[key] = entry.but(by_admin=is_admin(entry.owner))

    def in_order(self) -> list[T]:
        return sorted(self.entries.values(), key=lambda entry: (entry.name, entry.owner or ""))


def is_known_admin(settings: Controller, tokens: Tokens, name: str) -> bool:
    """As far as can be told while they are not calling."""
    if name == owner().name or any(token.admin and token.user == name for token in tokens.visible_to(owner())):
        return True
    account = find_account(name) if settings.admin_groups else None
    return is_listed_admin(name, account.group_names() if account else (), settings)
