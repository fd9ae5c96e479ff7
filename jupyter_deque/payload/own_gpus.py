"""Keeps a kernel's CUDA_VISIBLE_DEVICES true when it is resumed on other GPUs.

It may have been frozen anywhere, even in native code that is about to start CUDA. So the variable itself is a mapped
file, which the node writes before anything runs again.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from typing import Any

FILE = "gpus"
_NAME = b"CUDA_VISIBLE_DEVICES"
_SIZE = 4096


def entry_for(visible: str) -> bytes:
    return (b"%s=%s" % (_NAME, visible.encode())).ljust(_SIZE, b"\0")


class _Variables(dict):  # type: ignore[type-arg]
    """In place of the copy that `os.environ` keeps. Another value that the user sets holds, as in any kernel."""

    def __init__(self, given: dict[bytes, bytes], entry: Any) -> None:
        super().__init__(given)
        self._entry = entry
        self[_NAME] = self._current()

    def _current(self) -> bytes:
        return bytes(self._entry.value.partition(b"=")[2])

    def __getitem__(self, name: bytes) -> Any:
        value = super().__getitem__(name)
        return self._current() if name == _NAME and self.follows else value

    def __setitem__(self, name: bytes, value: bytes) -> None:
        super().__setitem__(name, value)
        if name == _NAME:
            self.follows = value == self._current()
            if self.follows:
                ctypes.CDLL(None).putenv(self._entry)


def is_followed(name: str) -> bool:
    """Whether that variable has the value that the node gave it last, and not one of the user's."""
    variables = os.environ._data  # type: ignore[attr-defined]
    return os.fsencode(name) == _NAME and isinstance(variables, _Variables) and _NAME in variables and variables.follows


def prepare() -> None:
    """Once for a job, since the file has what holds now for a kernel that is restarted."""
    with open(os.path.join(os.environ["DEQUE_SOCKETS"], FILE), "wb") as file:
        file.write(entry_for(os.environ.get(_NAME.decode(), "")))


def follow() -> None:
    if not sys.platform.startswith("linux"):
        return
    with open(os.path.join(os.environ["DEQUE_SOCKETS"], FILE), "r+b") as file:
        entry = (ctypes.c_char * _SIZE).from_buffer(mmap.mmap(file.fileno(), _SIZE))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(entry))  # the C library reads it until the process has gone
    os.environ._data = os.environb._data = _Variables(os.environ._data, entry)  # type: ignore[attr-defined]
