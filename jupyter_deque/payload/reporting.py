"""How a job tells Deque about itself."""

from __future__ import annotations

import json
import os
from typing import SupportsFloat


def report(**metrics: SupportsFloat) -> None:
    """Report numbers, such as `report(loss=0.31, epoch=4)`. A sweep ranks by each job's latest.

    Outside a job this does nothing, so the same script runs anywhere.
    """
    line = json.dumps({"metrics": {name: float(value) for name, value in metrics.items()}})
    if path := os.environ.get("DEQUE_REPORTS"):
        try:
            with open(path, "a") as file:
                file.write(f"{line}\n")
        except OSError:  # a full disk must not end a training run
            return
