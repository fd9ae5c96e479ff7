"""Ray, and Modin on it: a cluster of the job's own, behind Ray's token."""

from __future__ import annotations

import atexit
import hashlib
import importlib.metadata
import os
import shutil
import sys

from ..children import give_up, start
from . import Gang
from .dashboard import offer_dashboard

SMALLEST_STORE_BYTES = 80 * 2**20
_ALL_HAVE_JOINED = """
import ray, sys, time
ray.init(logging_level="ERROR", log_to_driver=False)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(0.2)
"""


def object_store_bytes(memory: int) -> int:
    """Ray refuses to start with a large store that /dev/shm can't hold, as a container's often can't."""
    space = shutil.disk_usage("/dev/shm").free * 9 // 10 if os.path.isdir("/dev/shm") else memory
    return max(min(memory * 3 // 10, space), SMALLEST_STORE_BYTES)


def require_token(version: str) -> None:
    if tuple(map(int, version.split(".")[:2])) >= (2, 52):
        os.environ["RAY_AUTH_MODE"] = "token"
    elif os.environ.get("RAY_AUTH_MODE") != "disabled":
        give_up(
            f"Ray {version} runs code for anyone who can reach its ports. Install Ray 2.52 or later, which takes a "
            "token. If you trust everyone on this network, give the job the variable RAY_AUTH_MODE=disabled."
        )


def prepare(gang: Gang) -> list[str] | None:
    gang.require("ray", "ray[default]")
    head, memory = f"{gang.addresses[0]}:{gang.port(0, 1)}", gang.told["worker"]["memory"]
    os.environ.update(RAY_ADDRESS=head, RAY_AUTH_TOKEN=gang.secret)
    require_token(importlib.metadata.version("ray"))
    gang.suggest(RAY_USAGE_STATS_ENABLED=0, RAY_DISABLE_IMPORT_WARNING=1)
    if gang.told["framework"] == "modin":
        gang.require("modin", "modin[ray]")
        gang.suggest(MODIN_ENGINE="ray", MODIN_RAY_CLUSTER=True, MODIN_CPUS=gang.cores * gang.nodes)
    # Ray's default ports would clash with another job's on the same host. With 0, it takes free ones.
    flags = {"node-ip-address": gang.address, "num-cpus": gang.cores, "num-gpus": gang.gpus, "min-worker-port": 0}
    flags |= {"max-worker-port": 0, "dashboard-agent-listen-port": gang.port(gang.rank, 2)}
    if memory:
        flags |= {"memory": memory * 6 // 10, "object-store-memory": object_store_bytes(memory)}
    if gang.rank:
        gang.wait_for_port(0, 1, "Ray's head")
        flags["address"] = head
    else:
        flags |= {"port": gang.port(0, 1), "dashboard-port": gang.port(0, 3), "ray-client-server-port": gang.port(0, 4)}
        flags |= {"dashboard-host": "127.0.0.1"}
        offer_dashboard("Ray dashboard", "127.0.0.1", gang.port(0, 3), gang.secret)
    # Ray's sockets need a shorter path than the task's own folder has, and older workers take the head's.
    flags["temp-dir"] = folder = f"/tmp/deque-ray-{hashlib.sha256(gang.secret.encode()).hexdigest()[:12]}"
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.geteuid():
        give_up(f"{folder} is another user's. Run the job again.")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    argv = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block"]
    if gang.rank == 0:
        argv.append("--head")
    gang.serve_worker("Ray", [*argv, *(f"--{name}={value}" for name, value in flags.items())])
    if gang.rank:
        return None
    gang.wait_for_port(0, 1, "Ray's head")
    waiting = start([sys.executable, "-c", _ALL_HAVE_JOINED, str(gang.nodes)])
    gang.wait_until(lambda: waiting.poll() is not None, "Ray's workers did not join")
    if waiting.returncode:
        give_up("Could not connect to the job's Ray cluster. The log says why.")
    return gang.argv
