"""The paths that people type, made absolute. This is on the path of every `deque submit`."""

from __future__ import annotations

import os

from jupyter_deque.model.errors import Invalid


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise Invalid("The folder that you are in has been deleted. Change to one that exists.") from None


def absolute(path: str, folder: str | None = None) -> str:
    """Links stay as they were typed, but `link/..` is the folder above the link's target, as for any program."""
    path = path if os.path.isabs(path) else os.path.join(folder or current_folder(), path)
    above, dots, rest = f"{path}/".rpartition("/../")
    if dots and "\0" not in path:
        try:
            real = os.path.realpath(above + dots)
            if real != os.path.realpath(os.path.normpath(above + dots)):
                path = f"{real.rstrip('/')}/{rest}"
        except UnicodeError:  # whoever opens it says that this locale can't name it
            pass
    return os.path.normpath(path)
