"""usage: meet PORTS REPORTS PEERS. Finds free ports for a gang's task, and holds them until all ranks are ready."""

from __future__ import annotations

import json
import os
import random
import socket
import sys
import time

from .private_ports import addresses_that_can_sign

# Below those that the kernel hands to outgoing connections, and above those of Ray's and Spark's own defaults.
FIRST_PORT, LAST_PORT = 20000, 29999


def hold_ports(wanted: int, address: str) -> list[socket.socket]:
    """Ports that the kernel gives to nobody else while the program that is to listen on them starts."""
    held: list[socket.socket] = []
    for port in random.sample(range(FIRST_PORT, LAST_PORT + 1), 2000):
        try:
            held.append(socket.create_server((address, port)))
        except OSError:
            continue
        if len(held) == wanted:
            return held
    sys.exit(f"There are no free ports from {FIRST_PORT} to {LAST_PORT} on this node.")


def main() -> None:
    wanted, reports, peers = sys.argv[1:]
    held = hold_ports(int(wanted), "")
    peer = {"address": os.environ.get("DEQUE_ADDRESS", ""), "ports": [server.getsockname()[1] for server in held]}
    with open(reports, "a") as file:
        file.write(json.dumps({"peer": peer | {"signs_at": addresses_that_can_sign()}}) + "\n")
    while not os.path.exists(peers):
        time.sleep(0.05)
