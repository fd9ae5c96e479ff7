"""The controller's home folder, and the note in it that tells clients where to call."""

from __future__ import annotations

import json
import os
import sys

NOTE = "controller.json"
API_PREFIX = "/api/v1/"
EXIT_HOME_TAKEN = 3
"""A controller's exit code when another has its home already."""


def default_home() -> str:
    """`DEQUE_HOME`, else `deque` in Jupyter's data folder."""
    if home := os.environ.get("DEQUE_HOME"):
        return os.path.abspath(os.path.expanduser(home))
    if sys.platform == "linux" and not os.environ.get("JUPYTER_PLATFORM_DIRS"):
        # The rule of `jupyter_data_dir`, whose import alone would double the time of a submission.
        shared = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
        data = os.environ.get("JUPYTER_DATA_DIR") or os.path.join(shared, "jupyter")
    else:
        from jupyter_core.paths import jupyter_data_dir

        data = jupyter_data_dir()
    return os.path.abspath(os.path.join(data, "deque"))


def read_note(home: str) -> dict[str, str]:
    """The `host`, `pid` and `socket` of the controller that has this home, or had it when it died."""
    try:
        with open(os.path.join(home, NOTE)) as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}
