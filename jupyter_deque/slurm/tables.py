"""The `--format` and `--Format` of squeue and sinfo."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import printable


class Field(NamedTuple):
    letter: str
    name: str
    title: str
    of: Callable[[Any], object]
    """Gives a row's value."""
    is_cut: bool = True
    """To its column's width. A duration never is, but its title is."""


class Column(NamedTuple):
    field: Field
    width: int
    """0: as wide as each value. -1: as wide as the widest."""
    to_right: bool
    suffix: str

    def cut(self, text: str) -> str:
        return text[: self.width] if self.width > 0 else text

    def text_of(self, row: object) -> str:
        text = one_line(self.field.of(row))
        return self.cut(text) if self.field.is_cut else text


class Table(NamedTuple):
    prefix: str
    columns: list[Column]

    def show(self, rows: Iterable[object], *, with_header: bool) -> None:
        lines = [[column.cut(column.field.title) for column in self.columns]]
        lines += [[column.text_of(row) for column in self.columns] for row in rows]
        widths = [
            column.width if column.width >= 0 else max(len(line[index]) for line in lines)
            for index, column in enumerate(self.columns)
        ]
        for line in lines[0 if with_header else 1 :]:
            print(self.prefix + "".join(map(_cell, self.columns, widths, line)))


def _cell(column: Column, width: int, text: str) -> str:
    return (text.rjust(width) if column.to_right else text.ljust(width)) + column.suffix


def one_line(value: object) -> str:
    """A job's name must not pass for a row, nor steer the terminal."""
    return " ".join(printable(str(value)).splitlines())


def by_letters(text: str, fields: Sequence[Field]) -> Table:
    """Such as `%.18i %j`."""
    known = {field.letter: field for field in fields if field.letter}
    prefix, *parts = text.split("%")
    columns = []
    for part in filter(None, parts):
        match = re.fullmatch(r"(\.?)(#|\d{0,4})(.)(.*)", part, re.DOTALL)
        if not match or match[3] not in known:
            raise Invalid(f"The field %{part[:20].strip()} is not supported. These are: %{' %'.join(sorted(known))}")
        columns.append(Column(known[match[3]], -1 if match[2] == "#" else int(match[2] or 0), bool(match[1]), match[4]))
    return Table(prefix, columns)


def by_names(text: str, fields: Sequence[Field]) -> Table:
    """Such as `jobid:.18,name`."""
    known = {field.name.lower(): field for field in fields if field.name}
    columns = []
    for item in filter(None, text.split(",")):
        match = re.fullmatch(r"([^:]*)(?::(\.?)(\d{0,4})(.*))?", item, re.DOTALL)
        if not match or match[1].lower() not in known:
            raise Invalid(f'The field "{item[:40]}" is not supported. These are: {", ".join(sorted(known))}')
        width = 20 if match[3] is None else int(match[3] or 0)
        columns.append(Column(known[match[1].lower()], width, bool(match[2]), match[4] or ""))
    return Table("", columns)
