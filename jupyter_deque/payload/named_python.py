"""usage: named_python QUESTION.json MODULE [ARGS...]. Runs a payload module in the Python that a command names."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

MARK = "deque-python"
# Without the job's folder on the path, where a `ray` or `mlflow` folder would pass for the package.
_ANSWER = (
    "import sys; sys.path = list(filter(None, sys.path)); import importlib.util as u; "
    "print('\\n{mark}', int(bool(u.find_spec({package!r}))), sys.executable)"
)


def main() -> None:
    told = json.loads(Path(sys.argv[1]).read_text())
    variables = dict(os.environ, DEQUE_ASK=_ANSWER.format(mark=MARK, package=told["package"]))
    said = subprocess.run(told["argv"], env=variables, stdin=subprocess.DEVNULL, capture_output=True).stdout
    answers = [line.split(" ", 2)[1:] for line in os.fsdecode(said).splitlines() if line.startswith(f"{MARK} ")]
    having = [python for has_package, python in answers if has_package == "1"]
    # Of several, the one with the package does the work; and one that was spelled out, rather than the default.
    named = having or ([python for _, python in answers] if told["must_match"] else [])
    python = next((python for python in named if python != sys.executable), sys.executable)
    os.execv(python, [python, str(Path(__file__).with_name("start.py")), *sys.argv[2:]])
