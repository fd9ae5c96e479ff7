"""What a notebook's code does with its parameters, as far as that can be told without running it."""

import ast
import re
from collections.abc import Iterator

from jupyter_deque.formats.notebook import INJECTED_TAG, PARAMETERS_TAG, is_in_r, tagged_cell
from jupyter_deque.formats.r_source import defaults_in
from jupyter_deque.model.base import MAX_TEXT_CHARS, Json
from jupyter_deque.model.text import suggest
from jupyter_deque.model.values import parse_python

MAX_NAME_DEPTH = 8
_MAGIC = re.compile(r"(?m)^([ \t]*+)(?:[\w, ]++= *)?[%!].*")


def parameters_of(notebook: Json) -> dict[str, str]:
    """Each name that the `parameters` cell assigns, with its default as it is written."""
    return {name: text for name, text in defaults_of(notebook).items() if "." not in name or is_in_r(notebook)}


def defaults_of(notebook: Json) -> dict[str, str]:
    """The same, and what its dicts hold, under names such as `model.depth`."""
    if (index := tagged_cell(notebook, PARAMETERS_TAG)) is None:
        return {}
    if is_in_r(notebook):
        return defaults_in("".join(notebook["cells"][index]["source"]))
    source = _MAGIC.sub(r"\1pass", "".join(notebook["cells"][index]["source"]))
    try:
        statements = parse_python(source).body
    except ValueError:
        return {}
    pairs = (pair for statement in statements for pair in _assignments(statement))
    lines = source.encode(errors="replace").splitlines(keepends=True)
    return {name: _as_written(value, lines) for pair in dict(pairs).items() for name, value in _with_entries(*pair)}


def _with_entries(name: str, node: ast.expr, depth: int = 0) -> Iterator[tuple[str, ast.expr]]:
    yield name, node
    entries: list[tuple[object, ast.expr]] = []
    match node:
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            entries = [(key.value, value) for key, value in pairs if isinstance(key, ast.Constant)]
        case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
            entries = [(keyword.arg, keyword.value) for keyword in keywords]
    for key, value in entries:
        if isinstance(key, str) and "." not in key and depth < MAX_NAME_DEPTH:
            yield from _with_entries(f"{name}.{key}", value, depth + 1)


def _as_written(node: ast.expr, lines: list[bytes]) -> str:
    """`ast.get_source_segment` would split the whole source again for each node."""
    *before, last = lines[node.lineno - 1 : node.end_lineno]
    return b"".join([*before, last[: node.end_col_offset]])[node.col_offset :].decode()


def _assignments(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value:
        return
    for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
        if isinstance(target, ast.Name):
            yield target.id, statement.value
        elif isinstance(target, ast.Tuple) and isinstance(statement.value, ast.Tuple):
            pairs = zip(target.elts, statement.value.elts, strict=False)
            yield from ((name.id, value) for name, value in pairs if isinstance(name, ast.Name))


def why_unused(notebook: Json, name: str) -> str | None:
    """Why a value for this parameter would change nothing, as the end of a sentence about the notebook."""
    defaults = tagged_cell(notebook, PARAMETERS_TAG)
    word = re.compile(rf"\b{re.escape(name)}\b")
    first, read_chars = 0 if defaults is None else defaults + 1, 0
    for number, cell in enumerate(notebook["cells"][first:], first + 1):
        source = "".join(cell["source"])
        if cell["cell_type"] != "code" or INJECTED_TAG in cell["metadata"].get("tags", []) or not word.search(source):
            continue
        read_chars += len(source)
        if is_in_r(notebook) or read_chars > MAX_TEXT_CHARS:
            return None
        if any(word.search(magic[0]) for magic in _MAGIC.finditer(source)):
            return None
        try:
            statements = parse_python(_MAGIC.sub(r"\1pass", source)).body
        except ValueError:  # such as a cell magic's own language
            return None
        for statement in statements:
            if any(_reads(node, name) for node in ast.walk(statement)):
                return None
            if name in dict(_assignments(statement)):
                return f'sets {name} itself, in cell {number}. Move that line to the cell tagged "parameters".'
    if name in (known := parameters_of(notebook)):
        return None
    return f'does not use {name}.{suggest(name, known)} Give it a default in the cell tagged "parameters".'


def _reads(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Name(id=found, ctx=ast.Load()) | ast.AugAssign(target=ast.Name(id=found)):
            return found == name
        case ast.Constant(value=str() as text):  # as in globals()["lr"]
            return text == name
    return False
