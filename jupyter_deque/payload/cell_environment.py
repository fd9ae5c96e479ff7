"""What a cell sets in `os.environ`, for its notebook. What a library sets for itself is true of the job alone."""

from __future__ import annotations

import os
import re
import sys
from types import FrameType
from typing import Any

from . import environment

_MAPPING = ("os", "collections.abc", "_collections_abc")
_SETTING_FOR_THE_USER = ("IPython", "dotenv")
_NAMES_A_DEVICE = re.compile(r".*_DEVICES?|JAX_PLATFORM(S|_NAME)")


def _is_a_library(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") in _MAPPING:
        frame = frame.f_back
    if not frame or "-packages" not in frame.f_code.co_filename:
        return False
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _SETTING_FOR_THE_USER


class CellEnvironment:
    """Make it just before the cell."""

    def __init__(self) -> None:
        self._first = dict(os.environ)
        self._set_by_cell: set[str] = set()
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv") and not _is_a_library(sys._getframe().f_back):
            self._set_by_cell.add(os.fsdecode(args[0]))

    def changes(self) -> tuple[environment.Changes, dict[str, str]]:
        """Also why each of the others is left out."""
        changes, left_out = environment.changes_since(self._first)
        for name in list(filter(_NAMES_A_DEVICE.fullmatch, changes)):
            del changes[name]
            left_out[f"${name}"] = "it names a device of the job's"
        return (
            {name: parts for name, parts in changes.items() if name in self._set_by_cell},
            {name: why for name, why in left_out.items() if name.removeprefix("$") in self._set_by_cell},
        )
