"""Splits the readings into three parts, each machine's into one.

A keyed hash decides, so a machine stays in its part as the data grows, and only who has the key can tell in which.
"""

import csv
import hmac
import json
import os
from pathlib import Path

PARTS = ("train", "train", "train", "validate", "test")

parts = {name: [] for name in PARTS}
for path in sorted(Path(os.environ["DEQUE_INPUTS"], "readings").glob("*.csv")):
    for row in csv.DictReader(path.read_text().splitlines()):
        digest = hmac.digest(os.environ["SPLIT_KEY"].encode(), row["machine"].encode(), "sha256")
        parts[PARTS[digest[0] % len(PARTS)]].append([float(row["heat"]), float(row["noise"]), int(row["failed"])])
for name, rows in parts.items():
    Path(os.environ["DEQUE_OUTPUT"], f"{name}.json").write_text(json.dumps(rows))
    print(f"{name}: {len(rows)} readings")
