"""Where an app listens, and what its owner should know about that."""

from __future__ import annotations

import os
import re

from .. import tcp
from ..meet import hold_ports
from ..private_ports import PrivatePorts, are_wanted
from ..processes import Listener, listeners, listeners_of, sockets_of

_VARIABLE = re.compile(r"\$(?:(PORT|DEQUE_SOCKET)\b|\{(PORT|DEQUE_SOCKET)\})")
QUOTE_IT = "Pass it '$PORT', in single quotes so that your own shell leaves it alone."


class UnsafePort(Exception):
    """What listens on the app's port is not the app, or is open to others."""


class Addresses:
    """The two that an app may listen on."""

    def __init__(self, *, has_own_network: bool) -> None:
        self._has_own_network = has_own_network
        self.socket = os.path.join(os.environ["DEQUE_SOCKETS"], "app.sock")
        with hold_ports(1, "")[0] as held:
            self.port: int = held.getsockname()[1]
        self._private = PrivatePorts(os.urandom(32).hex(), [self.port] if are_wanted() else [])

    @property
    def variables(self) -> dict[str, str]:
        # Go listens with Multipath TCP, which takes no key.
        go = ",".join(filter(None, [os.environ.get("GODEBUG"), "multipathtcp=0"]))
        return {"PORT": str(self.port), "DEQUE_SOCKET": self.socket, "GODEBUG": go}

    def filled_in(self, word: str) -> str:
        return _VARIABLE.sub(lambda match: self.variables[match[1] or match[2]], word)

    def in_use_by(self, leader: int) -> str | int | None:
        if os.path.exists(self.socket):
            self._private.end()
            return self.socket
        if not tcp.can_tell():
            return self.port
        if not (inodes := {listener.inode for listener in listeners() if listener.port == self.port}):
            return None
        if (own := sockets_of(leader)) is None or inodes <= own:
            is_settled = inodes <= self._private.signed or self._private.error or not are_wanted()
            self.check_is_private()
            return self.port if is_settled else None
        if inodes & {listener.inode for listener in listeners()} - own:  # and not just closed meanwhile
            raise UnsafePort(f"Another process took its port, {self.port}, while it was starting.")
        return None

    def check_is_private(self) -> None:
        if not (error := self._private.error):
            return
        if not self._has_own_network:
            where, mend = "where this node's other users", "the socket '$DEQUE_SOCKET'"
        elif any(one.port == self.port and not one.is_loopback for one in listeners()):
            where, mend = "at every address, where anyone", "127.0.0.1, or on the socket '$DEQUE_SOCKET'"
        else:
            return
        raise UnsafePort(
            f"It listens on $PORT {where} could use it without signing in, and Deque can't close that here "
            f"({error.strerror}). Have it listen on {mend}. To accept that, set the variable DEQUE_OPEN_PORTS=1."
        )

    def open_listeners_of(self, leader: int) -> list[Listener]:
        return [one for one in listeners_of(leader) if one.inode not in self._private.signed]

    def elsewhere(self, leader: int) -> str:
        """A sentence, if it listens on other ports only, or where Deque doesn't call."""
        own = listeners_of(leader)
        if not own or os.path.exists(self.socket):
            return ""
        if not (hosts := [listener.address for listener in own if listener.port == self.port]):
            return f"It listens on {_ports(own)}, and not on $PORT."
        is_reached = {"127.0.0.1", "0.0.0.0", "::"}.intersection(hosts)
        return "" if is_reached else f"It listens on {hosts[0]} alone, and Deque calls 127.0.0.1."


def _ports(own: list[Listener]) -> str:
    ports = sorted({listener.port for listener in own})
    return f"port{'s' if ports[1:] else ''} {', '.join(map(str, ports[:8]))}"


def who_can_go_around(open_ones: list[Listener], *, has_own_network: bool) -> str:
    """Through the ports that its code opens of its own accord."""
    if exposed := [listener for listener in open_ones if not listener.is_loopback]:
        where = f"It listens on {_ports(exposed)} at {exposed[0].address}"
        return f"{where}, which anyone on the network can use without signing in."
    if open_ones and not has_own_network:
        where = f"It listens on {_ports(open_ones)} at {open_ones[0].address}"
        return f"{where}, which any user of this node can use without signing in."
    return "Only those whom Deque lets in can reach it."
