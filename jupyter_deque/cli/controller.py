"""Runs a controller. A client starts a personal one on demand with `python -m jupyter_deque.cli.controller`."""

import sys

from jupyter_deque.controller import app
from jupyter_deque.model.base import Json
from jupyter_deque.submit.gather import gather
from jupyter_deque.submit.shell import Shell


def _gather_in(folder: str, spec: Json) -> Json:
    """For a bare HTTP request of its own account's, the controller stands in for the client."""
    return gather(spec, Shell(folder))


def serve(flags: Json | None) -> int:
    return app.serve(flags, _gather_in)


if __name__ == "__main__":
    sys.exit(serve(None))
