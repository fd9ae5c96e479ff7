"""Runs one rank of a distributed job: its framework's services, and the command if this rank has it."""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path

from .children import outlast_sigterm
from .frameworks import Gang


def main() -> None:
    told = json.loads(Path(sys.argv[1]).read_text())
    gang = Gang(told)
    outlast_sigterm()
    os.environ.update(
        DEQUE_HOSTS=",".join(gang.addresses), MASTER_ADDR=gang.addresses[0], MASTER_PORT=str(gang.port(0, 0))
    )
    gang.keep_private((0, 0))
    if gang.rank == 0 and (ranks := gang.cannot_sign()) and not told["has_own_network"]:  # a pod has its policy
        print(
            f"[deque] Its ports are open to others, since the node of rank {ranks[0]} can't sign packets.", flush=True
        )
    argv = gang.argv  # with no framework, each rank runs the command, and finds the others in DEQUE_HOSTS
    if framework := told["framework"]:
        module = "ray" if framework == "modin" else framework
        argv = importlib.import_module(f".frameworks.{module}", __package__).prepare(gang)
    sys.exit(gang.attend(argv))
