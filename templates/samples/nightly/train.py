"""usage: train.py NEIGHBOURS. One trial of the search."""

import json
import os
import sys
from pathlib import Path

from model import accuracy, load

from jupyter_deque import report

model = {"neighbours": int(sys.argv[1]), "rows": load("prepare/train.json")}
Path(os.environ["DEQUE_OUTPUT"], "model.json").write_text(json.dumps(model))
report(accuracy=accuracy(model, load("prepare/validate.json")))
