"""Deque: share GPU servers from JupyterLab."""

from __future__ import annotations

__all__ = ["Client", "DequeError", "Executor", "Flow", "Job", "Sweep", "__version__", "report"]

# Every `deque` command imports this file, and importing `typing` would be a fifth of its time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_deque.client.api import Client, DequeError, Flow, Job, Sweep
    from jupyter_deque.client.functions.executor import Executor
    from jupyter_deque.model.version import __version__
    from jupyter_deque.payload.reporting import report


def __getattr__(name: str) -> object:
    if name == "report":
        from jupyter_deque.payload.reporting import report

        return report
    if name == "__version__":
        from jupyter_deque.model.version import __version__

        return __version__
    if name == "Executor":
        from jupyter_deque.client.functions.executor import Executor

        return Executor
    if name in __all__:
        from jupyter_deque.client import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _jupyter_labextension_paths() -> list[dict[str, str]]:
    return [{"src": "labextension", "dest": "jupyter-deque"}]


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "jupyter_deque.jupyter.extension"}]


def load_ipython_extension(shell: object) -> None:
    from jupyter_deque.jupyter.magics.extension import load

    load(shell)
