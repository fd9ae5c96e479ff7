"""usage: start.py MODULE [ARGS...]. Runs a payload module's `main` in any Python, with or without Deque installed."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    package = sys.modules["deque_payload"] = types.ModuleType("deque_payload")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    del sys.path[0]  # our modules must not hide the job's own
    if tools := os.environ.get("DEQUE_TOOLS"):  # such as ipykernel, for an environment that lacks it
        sys.path.append(tools)
    importlib.import_module(f"deque_payload.{sys.argv.pop(1)}").main()
