"""A reading counts as a failure if most of its nearest neighbours were."""

import json
import math
import os
from pathlib import Path


def load(name: str):
    """A file of an earlier step's output."""
    return json.loads(Path(os.environ["DEQUE_INPUTS"], name).read_text())


def accuracy(model: dict, rows: list) -> float:
    right = 0
    for *point, failed in rows:
        nearest = sorted(model["rows"], key=lambda row: math.dist(row[:2], point))[: model["neighbours"]]
        right += (2 * sum(row[2] for row in nearest) > len(nearest)) == failed
    return right / len(rows)
