"""Copies the TensorBoard events that this process writes, wherever it does, into the job's output.

Only the writer knows which files are its own: jobs that run in one folder share `runs/`, even its subfolders.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from .deque_patching import after_import
else:
    from deque_patching import after_import

_WRITERS = ("tensorboard.summary.writer.record_writer", "tensorboardX.record_writer")


class _Tee:
    """A full disk under the copy must not end the job."""

    def __init__(self, file: Any, copy: str) -> None:
        self._file, self._copy = file, copy

    def write(self, data: bytes) -> None:
        with suppress(OSError), open(self._copy, "ab") as copy:
            copy.write(data)
        self._file.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def _copy_of(path: str, start: str) -> str | None:
    """It keeps the folders that name its run. None for a file that is in the output already."""
    path = os.path.realpath(path)
    if path.startswith(os.path.realpath(os.environ["DEQUE_OUTPUT"]) + os.sep):
        return None
    return os.path.join(os.environ["DEQUE_TENSORBOARD_DIR"], path.removeprefix(start + os.sep).lstrip(os.sep))


def _patch(writer_class: Any, start: str) -> None:
    original = writer_class.__init__

    def __init__(self: Any, *args: Any, **keywords: Any) -> None:
        original(self, *args, **keywords)
        with suppress(AttributeError, KeyError, OSError, TypeError):
            # As tensorboardX, TensorBoard and TensorFlow name it.
            name = getattr(self, "path", None) or getattr(self._writer, "filename", None) or self._writer.name
            if "tfevents" in os.path.basename(path := os.fsdecode(name)) and (copy := _copy_of(path, start)):
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                open(copy, "wb").close()
                self._writer = _Tee(self._writer, copy)

    writer_class.__init__ = __init__


def install() -> None:
    def patch(module: Any) -> None:
        if hasattr(module, "RecordWriter"):
            _patch(module.RecordWriter, start)

    with suppress(OSError):  # its folder is gone
        start = os.getcwd()
        after_import(_WRITERS, patch)
