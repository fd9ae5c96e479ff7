"""Ports for servers that bind them a while later, and callers of another account."""

import ctypes
import itertools
import os
import random
import socket
from contextlib import contextmanager, suppress

# Nobody takes these meanwhile: they lie between those of jobs and of the kernel, and each worker has its share.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_share = range(30000 + _worker, 32768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_ports = itertools.cycle(random.sample(_share, len(_share)))


def free_port(address="127.0.0.1"):
    for port in itertools.islice(_ports, len(_share)):
        with suppress(OSError), socket.create_server((address, port)):
            return port
    raise AssertionError(f"no port in {_share} is free on {address}")


@contextmanager
def as_stranger():
    """Sockets that this thread makes meanwhile are another account's."""
    set_file_uid = ctypes.CDLL(None).setfsuid
    before = set_file_uid(4321)
    try:
        yield
    finally:
        set_file_uid(before)


def is_in(connection):
    with suppress(OSError):
        return bool(connection.getpeername())
    return False
