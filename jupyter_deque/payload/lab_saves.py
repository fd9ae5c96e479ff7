"""Runs JupyterLab so that saving a file counts as activity."""

from __future__ import annotations

import sys
import time
from typing import Any

from .reporting import tell_deque


def main() -> None:
    from jupyterlab.labapp import LabApp

    lab: Any = LabApp
    server = lab.initialize_server(sys.argv[1:])
    server.contents_manager.register_post_save_hook(lambda **_: tell_deque(active_at=time.time()))
    server.start()
