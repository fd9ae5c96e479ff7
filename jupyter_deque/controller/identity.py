"""Who is calling."""

from __future__ import annotations

import os
import socket
from dataclasses import dataclass

from jupyter_deque.machine.accounts import Account, account_of_uid, peer_uid
from jupyter_deque.model.errors import Forbidden


@dataclass(frozen=True, kw_only=True)
class Caller:
    account: Account

    @property
    def name(self) -> str:
        return self.account.name


def identify(connection: socket.socket) -> Caller:
    """A personal controller serves its owner. Root counts as the owner, whose files it can use anyway."""
    owner = account_of_uid(os.geteuid())
    if peer_uid(connection) not in (0, owner.uid):
        raise Forbidden(f"This controller is {owner.name}'s own. Unset DEQUE_URL and DEQUE_HOME to use yours.")
    return Caller(account=owner)
