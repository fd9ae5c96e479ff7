"""usage: start.py MODULE [ARGS...]. Runs a payload module's `main` in any Python, with or without Deque installed."""

import importlib.machinery
import os
import sys
import types


class _OwnPackage:
    """Finds `jupyter_deque` alone, for a Python that has none."""

    @staticmethod
    def find_spec(name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
        above = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        return importlib.machinery.PathFinder.find_spec(name, [above]) if name == "jupyter_deque" else None


if __name__ == "__main__":
    package = sys.modules["deque_payload"] = types.ModuleType("deque_payload")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    del sys.path[0]  # our modules must not hide the job's own
    if tools := os.environ.get("DEQUE_TOOLS"):  # such as ipykernel, for an environment that lacks it
        sys.path.append(tools)
    if "DEQUE_LENDS_ITSELF" in os.environ:
        sys.meta_path.append(_OwnPackage)
    importlib.import_module(f"deque_payload.{sys.argv.pop(1)}").main()
