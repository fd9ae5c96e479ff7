"""Who is calling, and what they may do."""

from __future__ import annotations

import grp
import os
import socket
from dataclasses import dataclass

from jupyter_deque.controller.settings import Controller
from jupyter_deque.machine.accounts import Account, account_named, account_of_uid, peer_uid
from jupyter_deque.model.access import Access
from jupyter_deque.model.errors import Forbidden, NotFound
from jupyter_deque.model.text import listing


@dataclass(frozen=True, kw_only=True)
class Caller:
    account: Account
    groups: frozenset[str] = frozenset()
    admin: bool

    @property
    def name(self) -> str:
        return self.account.name

    def may_use(self, access: Access) -> bool:
        return self.admin or access.admits(self.name, self.groups)

    def may_manage(self, owner: str | None) -> bool:
        return self.admin or owner == self.name

    def require_owner(self, owner: str | None, what: str) -> None:
        if not self.may_manage(owner):
            whose = f"is {owner}'s. Ask them, or an admin" if owner else "is built in. Ask an admin, or clone it"
            raise Forbidden(f"{what} {whose}.")

    def require_admin(self, deed: str) -> None:
        if not self.admin:
            raise Forbidden(f"Only an admin may {deed}. Ask one.")


def identify(connection: socket.socket, settings: Controller) -> Caller:
    """A personal controller serves its owner. Root counts as the owner, whose files it can use anyway."""
    uid, owner = peer_uid(connection), account_of_uid(os.geteuid())
    if uid in (0, owner.uid):
        return Caller(account=owner, admin=True)
    if not settings.shared:
        raise Forbidden(f"This controller is {owner.name}'s own. Unset DEQUE_URL and DEQUE_HOME to use yours.")
    account = account_of_uid(uid)
    groups = account.group_names()
    admin = account.name in settings.admin_users or not groups.isdisjoint(settings.admin_groups)
    return Caller(account=account, groups=groups, admin=admin)


def account_of(user: str) -> Account:
    try:
        return account_named(user)
    except KeyError:
        raise NotFound(f"The account {user} no longer exists, so its files cannot be read through Deque.") from None


def unknown_people(access: Access) -> list[str]:
    """A warning for names that this host doesn't know, which are mostly typing slips."""
    unknown = []
    for names, look_up in ((access.users, account_named), (access.groups, grp.getgrnam)):
        for name in names[:100]:
            try:
                look_up(name)
            except KeyError:
                unknown.append(name)
    return [f"This host has no user or group named: {listing(unknown)}."] * bool(unknown)
