"""Keeps ports to a job's own processes, for servers that take anyone's connection, such as PyTorch's or a service's.

It takes no privilege, and no change to the programs. Deque gives the job's key to each socket that listens on such a
port, and to each of the job's that is trying to connect to one. That one's kernel tries again after a second.
"""

from __future__ import annotations

import hashlib
import os
import socket
import subprocess
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from .. import tcp
from .copies import Copies, Gone
from .signatures import sign

LOOK_EVERY_S = 0.4
LOOK_FOR_LISTENERS_EVERY_S = 0.03
LOOK_FOR_STUCK_EVERY_S = 10
_STUCK_AFTER_TRIES = 3

_keys: dict[int, bytes] = {}
"""Of each port here whose listener has had one."""


def are_wanted() -> bool:
    return os.environ.get("DEQUE_OPEN_PORTS") != "1"


def introduce(connection: socket.socket, port: int) -> None:
    """Before this process connects to a port of the job's on this node, so that it need not wait."""
    if port in _keys:
        sign(connection, _keys[port])


def addresses_that_can_sign() -> list[str]:
    """None before Linux 5.7, in FIPS mode, or where a process may not look into its children.

    A signature covers the addresses, so it doesn't survive NAT.
    """
    with suppress(OSError, Gone), socket.socket() as trial:
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[trial.fileno()]) as child:
            Copies(child.pid).of(os.fstat(trial.fileno()).st_ino).close()
        sign(trial, b"trial")
        return list(tcp.interfaces()) if tcp.can_tell() else []
    return []


class PrivatePorts:
    """Watches this process and its family, in the background."""

    def __init__(
        self, secret: str, here: Collection[int], elsewhere: Collection[int] = (), nodes: Collection[str] = ()
    ) -> None:
        """`elsewhere` has the ports on the job's other hosts, and `nodes` all of those hosts' addresses."""
        self._key = hashlib.sha256(f"ports {secret}".encode()).digest()
        self._here, self._ports, self._nodes = set(here), {*here, *elsewhere}, nodes
        self.signed: set[int] = set()
        """The inodes of the listeners that have the key."""
        self.error: OSError | None = None
        """Why it can't be done here. The watch has then ended."""
        self._copies = Copies(os.getpid())
        self._may_have_strangers = self._is_ended = False
        threading.Thread(target=self._watch, daemon=True).start()

    def end(self) -> None:
        self._is_ended = True

    def _watch(self) -> None:
        callers_at = stuck_at = 0.0
        while not self._is_ended:
            try:
                opened = self._sign_listeners()
                if (now := time.monotonic()) >= callers_at and (self.signed or self._ports - self._here):
                    callers_at = now + LOOK_EVERY_S
                    self._sign_callers(tcp.CONNECTING)
                    self._cut_strangers()
                    if now >= stuck_at:
                        stuck_at = now + LOOK_FOR_STUCK_EVERY_S
                        self._sign_callers(tcp.ESTABLISHED)
            except OSError as error:
                self.error = error
                return
            time.sleep(LOOK_FOR_LISTENERS_EVERY_S if self._here - opened else LOOK_EVERY_S)

    def _sign_listeners(self) -> set[int]:
        """Returns the ports that are open."""
        ports = {one.inode: port for port in self._here for one in tcp.sockets(tcp.LISTENING, local_port=port)}
        self.signed &= ports.keys()
        for inode in self._copies.find(ports.keys() - self.signed):
            with suppress(Gone), self._copies.of(inode) as listener:
                sign(listener, self._key)
                _keys[ports[inode]], self._may_have_strangers = self._key, True
                self.signed.add(inode)
        return set(ports.values())

    def _sign_callers(self, states: int) -> None:
        """One that was half way in when the listener got its key counts itself connected, and gets no answer."""
        calling = [one for one in tcp.sockets(states) if one.remote.port in self._ports]
        for inode in self._copies.find({one.inode for one in calling if one.moved_bytes <= 1}):
            with suppress(Gone), self._copies.of(inode) as caller:
                state, _, tries = caller.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 3)
                if 1 << state == tcp.CONNECTING or tries >= _STUCK_AFTER_TRIES:
                    sign(caller, self._key)

    def _cut_strangers(self) -> None:
        """Those who got in before the key: another account here, or anyone from outside the job's nodes."""
        if not self._may_have_strangers:
            return
        inodes = set()
        for port in self._here:
            taken = [
                one for one in tcp.sockets(tcp.CONNECTED, local_port=port) if one.remote.address not in self._nodes
            ]
            own = {one.local for one in tcp.sockets(tcp.CONNECTED, remote_port=port) if one.uid == os.geteuid()}
            inodes |= {one.inode for one in taken if one.remote not in own}
        for inode in self._copies.find(inodes - {0}):
            with suppress(OSError, Gone), self._copies.of(inode) as connection:
                connection.shutdown(socket.SHUT_RDWR)
        self._may_have_strangers = 0 in inodes  # which the server has yet to accept
