"""A trace of jobs, as a CSV file from a script or a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from jupyter_deque.model.errors import Invalid, TooLarge

COLUMNS = ("submit_s", "gpus", "run_s")
MAX_ROWS = 1_000_000
MAX_TITLE_LINES = 20
# A mark is for thousands if it comes twice, or before the other mark.
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.])\d{3}(?!$)(\1\d{3})*((?!\1)[,.]\d+)?")


class Row(NamedTuple):
    submit_s: float
    gpus: int
    run_s: float
    user: str = ""
    where: str = ""


def read_trace(text: str, name: str) -> list[Row]:
    """Other columns are ignored, but for an optional `user`."""
    rows, points = [], _Points()
    try:
        for where, delimiter, cells in _records(text, name):
            submit_s, gpus, run_s = (_number(cells[column], f"{where}: {column}") for column in COLUMNS)
            for column in COLUMNS:
                points.see(cells[column].strip(), delimiter, f"{where}: {column}")
            if gpus != int(gpus):
                raise Invalid(f"{where}: gpus is {gpus}. Round a share of a GPU up to a whole one.")
            rows.append(Row(submit_s, int(gpus), run_s, cells.get("user", "").strip(), where))
            if len(rows) > MAX_ROWS:
                raise TooLarge(f"{name} has more than {MAX_ROWS} jobs. Replay a part of it.")
    except csv.Error as error:
        raise Invalid(f"{name} is not sound CSV: {error}. Check its quotes.") from None
    if not rows:
        raise Invalid(f"{name} has no jobs. Write one on each line below the header.")
    points.check()
    return rows


class _Points:
    """Spreadsheets that write decimal commas, and so semicolons, write a thousand as 1.000."""

    def __init__(self) -> None:
        self._doubt = ""
        self._has_comma = self._has_semicolon = self._has_decimal_point = False

    def see(self, cell: str, delimiter: str, what: str) -> None:
        self._has_comma |= "," in cell
        self._has_semicolon |= delimiter == ";"
        if "." in cell and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell):
            self._doubt = self._doubt or f'{what} is "{cell}"'
        elif "." in cell and not _GROUPED.fullmatch(cell):
            self._has_decimal_point = True

    def check(self) -> None:
        if self._doubt and (self._has_comma or (self._has_semicolon and not self._has_decimal_point)):
            raise Invalid(f"{self._doubt}, whose point could mark thousands or decimals. Write it without one.")


def _records(text: str, name: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for _, cells in zip(range(MAX_TITLE_LINES), reader, strict=False):
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if not set(COLUMNS) <= set(header):
                continue
            if twice := [column for column in COLUMNS if header.count(column) > 1]:
                raise Invalid(f"{name} has two columns named {twice[0]}. Keep one.")
            for row in reader:
                where = f"{name}, line {reader.line_num}"
                if not any(cell.strip() for cell in row) or row == cells or _is_remark(row, header):
                    continue
                if any(cell.strip() for cell in row[len(header) :]):
                    raise Invalid(f"{where} has more values than the header has columns. Write numbers without commas.")
                yield where, delimiter, dict.fromkeys(COLUMNS, "") | dict(zip(header, row, strict=False))
            return
    raise Invalid(f"{name} has no header with the columns {', '.join(COLUMNS)}. Add one as its first line.")


def _is_remark(row: list[str], header: list[str]) -> bool:
    """A cell may start with # too: a spreadsheet's error, such as #DIV/0! or #N/A, or an id such as #17."""
    first = row[0].strip()
    if not first.startswith("#") or re.match(r"#+\s", row[0]):
        return first.startswith("#")
    is_error = re.fullmatch(r"#\S+[!?]|#N/?[A-Z]", first)
    is_data = len(row) > 1 and (header[0] not in COLUMNS or not first.strip("#"))
    return not (is_error or is_data)


def _number(cell: str, what: str) -> float:
    text = "".join(cell.split())
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise Invalid(f'{what} is "{cell}", whose comma could mark thousands or decimals. Write it without one.')
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e15:
        raise Invalid(f'{what} is "{cell[:40]}", not a number of 0 or more. Mend or remove that line.')
    return int(number) if number.is_integer() else number
