"""Earlier cells' inputs and results. They are not saved: inputs may hold pasted secrets, and results are large."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable
from typing import Any

_LAST = re.compile(r"_{1,3}|_i{1,3}")
_ANY = re.compile(r"_i?\d+|Out|In|_[io]h")
_MAY_NAME_ONE = re.compile(rf"\b({_LAST.pattern}|{_ANY.pattern})\b")


def result_needed_by(cells: list[str], as_python: Callable[[str], str]) -> str | None:
    """The name by which one of these cells may read the input or the result of a cell before them."""
    for index, source in enumerate(cells):
        for name in sorted(_names_read_by(as_python(source))) if _MAY_NAME_ONE.search(source) else ():
            if _ANY.fullmatch(name) or (index == 0 and _LAST.fullmatch(name)):
                return name
    return None


def warn_of_missing_history(shell: Any) -> None:
    """In a kernel that has just been restored. It tells the first cell that may miss it."""
    count, history = shell.execution_count, shell.history_manager
    for inputs in (history.input_hist_parsed, history.input_hist_raw):
        inputs += [""] * (count - len(inputs))  # so that `In[n]` is that of cell n

    def before_cell(cell: Any) -> None:
        earlier = [""] if history.output_hist else []  # then `_` is new
        name = result_needed_by([*earlier, cell.raw_cell], shell.transform_cell)
        if name and not (name.lstrip("_i").isdigit() and name in shell.user_ns):
            shell.events.unregister("pre_run_cell", before_cell)
            print(f"Not restored: {name}, for the cells before cell {count}.", file=sys.stderr)

    shell.events.register("pre_run_cell", before_cell)


def _names_read_by(code: str) -> set[str]:
    """And not set by it."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except SyntaxError:
        return set()
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    return {name.id for name in names} - own - {node.arg for node in nodes if isinstance(node, ast.arg)}
