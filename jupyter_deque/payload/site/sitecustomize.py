"""Each Python of a job runs this as it starts, since its folder is first on PYTHONPATH. It needs Python 3.8."""

import os
import sys


def _run_the_next() -> None:
    """The one that this hides, such as Debian's or a cluster's."""
    from importlib.machinery import PathFinder

    here = os.path.dirname(os.path.abspath(__file__))
    paths = [path for path in sys.path if os.path.abspath(path) != here]
    if (spec := PathFinder.find_spec(__name__, paths)) and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if "DEQUE_CODE" in os.environ:
    __import__("deque_source_guard").install()
if "DEQUE_TENSORBOARD_DIR" in os.environ:
    __import__("deque_events").install()
_run_the_next()
if "DEQUE_REPORTS" in os.environ and "DEQUE_SOFTWARE_NOTED" not in os.environ:
    __import__("deque_software").note()
