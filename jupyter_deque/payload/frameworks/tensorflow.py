"""TensorFlow: every rank is a worker, and the first is the chief."""

from __future__ import annotations

import json
import os
import sys

from . import Gang


def prepare(gang: Gang) -> list[str]:
    if gang.argv[0] == sys.executable:  # any other command may find its own
        gang.require("tensorflow", "tensorflow")
    workers = [f"{address}:{gang.port(rank, 1)}" for rank, address in enumerate(gang.addresses)]
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": {"worker": workers}, "task": {"type": "worker", "index": gang.rank}}
    )
    gang.keep_private(*((rank, 1) for rank in range(gang.nodes)))
    gang.suggest(NCCL_SOCKET_IFNAME=gang.interface())
    return gang.argv
