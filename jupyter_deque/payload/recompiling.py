"""Functions from another version of Python. Their bytecode could crash this one, so their cells are compiled anew."""

from __future__ import annotations
import __future__

import ast
import linecache
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any


class ForeignCode:
    """Takes the arguments of `types.CodeType`, which differ after the name from one version to the next."""

    def __init__(self, *args: Any) -> None:
        self._flags, self._arguments, self._name, self._free = args[5], args[9][: args[0]], args[11], args[-2]
        self._first_line = next(arg for arg in args[12:] if isinstance(arg, int))
        self._file = ""

    def replace(self, *, co_filename: str) -> ForeignCode:
        self._file = co_filename
        return self

    def compiled(self, python: Sequence[int]) -> types.CodeType:
        """Raises unless its cell has exactly one function that it could be."""
        wanted = self._name, self._first_line, self._arguments, self._free
        found = [
            code
            for code in self._in_its_cell()
            if (code.co_name, code.co_firstlineno, code.co_varnames[: code.co_argcount], code.co_freevars) == wanted
        ]
        if len(found) != 1:
            theirs = ".".join(map(str, python))
            raise TypeError(f"it holds code for Python {theirs}, and this is {sys.version.split()[0]}")
        return found[0]

    def _in_its_cell(self) -> Iterator[types.CodeType]:
        entry: Any = linecache.cache.get(self._file, ())
        if len(entry) != 4 or entry[1] is not None:  # a file here may be another than it was there
            return
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | (self._flags & __future__.annotations.compiler_flag)
        try:
            codes = [compile("".join(entry[2]), self._file, "exec", flags, dont_inherit=True)]
        except SyntaxError:
            return
        while codes:
            yield (code := codes.pop())
            codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
