"""Users' and groups' secrets. A value leaves here only for a task of a job that named it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.named import NamedRepository
from jupyter_deque.model.errors import Conflict, NotFound, TooLarge
from jupyter_deque.model.secret import MAX_PER_OWNER, SecretFacts, SecretName, StoredSecret, variable_of
from jupyter_deque.model.text import listing, suggest


@dataclass
class Secrets:
    stored: NamedRepository[StoredSecret]
    database: Database
    listeners: list[Callable[[], None]] = field(default_factory=list)
    """Each hears of a change once it is stored."""

    def visible_to(self, caller: Caller) -> list[SecretFacts]:
        """An admin sees each group's, but no other user's."""
        owners = {caller.name, *(f"@{group}" for group in caller.groups)}
        found = (s for s in self.stored.entries.values() if s.owner in owners or (caller.admin and s.owner[0] == "@"))
        return sorted((secret.facts() for secret in found), key=lambda secret: (secret.name, secret.owner))

    def find(self, caller: Caller, reference: str) -> SecretFacts:
        """NAME is the caller's own, or else a group's."""
        visible = self.visible_to(caller)
        found = [secret for secret in visible if reference in (secret.name, secret.exact_name)]
        own = [secret for secret in found if secret.owner == caller.name]
        found = own or [secret for secret in found if secret.owner[1:] in caller.groups] or found
        if not found:
            hint = suggest(reference, [secret.name for secret in visible])
            raise NotFound(
                f'You have no secret "{reference}".{hint} Store it with: deque secret set {variable_of(reference)}'
            )
        if len(found) > 1:
            raise Conflict(f"Several groups have {reference}. Name one of: {listing(s.exact_name for s in found)}.")
        return found[0]

    def values(self, exact_names: Mapping[str, str]) -> dict[str, str]:
        """By variable, as they are now. One that has been deleted is left out."""
        entries = self.stored.entries
        return {variable: entries[name].value for variable, name in exact_names.items() if name in entries}

    def set(self, caller: Caller, reference: str, value: str) -> SecretFacts:
        owner, _, name = SecretName.parse({"name": reference}).name.rpartition("/")
        if owner:
            caller.require_admin("set a group's secret")
        secret = StoredSecret(
            name=name, owner=owner or caller.name, set_at=time.time(), set_by=caller.name, value=value
        )
        others = [one for one in self.stored.entries.values() if one.owner == secret.owner and one.name != name]
        if len(others) >= MAX_PER_OWNER:
            raise TooLarge(f"{secret.owner} has {MAX_PER_OWNER} secrets, which is the most. Delete some.")
        self._put(secret.exact_name, secret)
        return secret.facts()

    def delete(self, caller: Caller, reference: str) -> None:
        if (secret := self.find(caller, reference)).owner != caller.name:
            caller.require_admin("delete a group's secret")
            if reference != secret.exact_name:
                raise NotFound(f"You have no {reference} of your own. For the group's, name {secret.exact_name}.")
        self._put(secret.exact_name, None)

    def _put(self, name: str, secret: StoredSecret | None) -> None:
        self.stored.put(name, secret)
        self.database.forget_history()
        for listener in self.listeners:
            listener()
