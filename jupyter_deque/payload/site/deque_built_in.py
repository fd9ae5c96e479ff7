"""The base of what the guard puts in place of Python's own functions."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class BuiltIn:
    """Passes for the one that it wraps. It pickles by name, and doesn't become a method where a class holds it."""

    def __init__(self, module: str, plain: Any) -> None:
        self.__wrapped__, self.__doc__, self.__module__ = plain, plain.__doc__, module
        self.__name__: str = plain.__name__
        self.__qualname__ = self.__name__
        for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if plain in functions:
                functions.add(self)  # type: ignore[arg-type]

    def __reduce__(self) -> str:
        return self.__name__
