"""Each Python of a job runs this as it starts, since its folder is first on PYTHONPATH.

Any Python must be able to read it, though one that is older than 3.8 only runs the module that this one hides.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_ABOVE_DEQUE = os.path.abspath(f"{__file__}/../../../..")


def _run_the_next():  # type: () -> None
    """The one that this hides, such as Debian's or a cluster's."""
    here = os.path.dirname(os.path.abspath(__file__))
    spec = PathFinder.find_spec(__name__, [path for path in sys.path if os.path.abspath(path) != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


_ours = os.environ if sys.hexversion >= 0x03080000 else ()


class _Deque:
    """Asked last, so that a project's own environment can import `report` and the callbacks without listing Deque."""

    @staticmethod
    def find_spec(name: str, *_: object) -> "ModuleSpec | None":
        return PathFinder.find_spec(name, [_ABOVE_DEQUE]) if name == "jupyter_deque" else None


sys.meta_path.append(_Deque)
if "DEQUE_CODE" in _ours:
    __import__("deque_source_guard").install()
if "DEQUE_TENSORBOARD_DIR" in _ours:
    __import__("deque_events").install()
_run_the_next()
if "DEQUE_REPORTS" in _ours and "DEQUE_SOFTWARE_NOTED" not in _ours:
    __import__("deque_software").note()
