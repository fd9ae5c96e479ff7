"""What /proc tells of the processes below a host, and of the ports that they listen on. Without it, nothing."""

from __future__ import annotations

import ipaddress
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from . import tcp


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    terminal: int
    foreground_group: int
    cpu_s: float
    """With that of its children that have ended."""


class Listener(NamedTuple):
    address: str
    port: int
    inode: int

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.address).is_loopback


def _all_processes() -> list[Process]:
    found, ticks_a_second = [], os.sysconf("SC_CLK_TCK")
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            parent, group, session, terminal, foreground = map(int, fields[1:6])
            cpu_s = sum(map(int, fields[11:15])) / ticks_a_second
            found.append(Process(int(name), parent, group, session, terminal, foreground, cpu_s))
    return found


def family_of(leader: int) -> list[Process]:
    """That process, all that is below it, and what shares a session with one of those, as an orphan does."""
    processes, pids, sessions = _all_processes(), {leader}, {leader}
    while True:
        family = [one for one in processes if one.pid in pids or one.parent in pids or one.session in sessions]
        if pids.issuperset(one.pid for one in family) and sessions.issuperset(one.session for one in family):
            return family
        pids.update(one.pid for one in family)
        sessions.update(one.session for one in family)


def listeners() -> list[Listener]:
    """Of every process on our network."""
    return [Listener(*one.local, one.inode) for one in tcp.sockets(tcp.LISTENING)]


def sockets_held_by(pid: int) -> dict[int, int]:
    """Their inodes, by descriptor. Raises an OSError if the process has gone, or hides them."""
    inodes = {}
    for name in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if (link := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                inodes[int(name)] = int(link[len("socket:[") : -1])
    return inodes


def descriptors_of(leader: int) -> Iterator[tuple[int, int, int]]:
    """The pid, the descriptor and the inode of each socket that its family holds.

    At the end it raises PermissionError, if a process hides its own.
    """
    refusal = None
    for process in family_of(leader):
        try:
            yield from ((process.pid, number, inode) for number, inode in sockets_held_by(process.pid).items())
        except OSError as error:
            refusal = error if isinstance(error, PermissionError) else refusal
    if refusal:
        raise refusal


def sockets_of(leader: int) -> set[int] | None:
    """Their inodes. None if that can't be told."""
    try:
        return {inode for _, _, inode in descriptors_of(leader)}
    except PermissionError:
        return None


def listeners_of(leader: int) -> list[Listener]:
    own = sockets_of(leader) or ()
    return [listener for listener in listeners() if listener.inode in own]
