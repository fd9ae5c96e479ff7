"""Carries a pilot's calls over stdin and stdout. `srun` starts it beside the agent, so the node needs no network."""

import asyncio
import os
import socket
import sys
from contextlib import suppress

from jupyter_deque.payload.multiplex import Multiplexer

SOCKET = "uplink"


def socket_in(home: str) -> str:
    """A path that is short enough for a socket, however long the home's is. It is good in this process alone."""
    return f"/proc/self/fd/{os.open(home, os.O_PATH)}/{SOCKET}"


async def bridge(home: str) -> None:
    """Until the controller hangs up. It takes the place of any bridge before it."""
    path = socket_in(home)
    with suppress(FileNotFoundError):
        os.unlink(path)
    with socket.create_server(path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
        multiplexer, loop = Multiplexer(0, 1), asyncio.get_running_loop()
        loop.add_reader(listener, lambda: multiplexer.carry(listener.accept()[0]))
        await multiplexer.closed.wait()
        loop.remove_reader(listener)


if __name__ == "__main__":
    asyncio.run(bridge(sys.argv[1]))
