"""Which of a notebook's variables a cell reads before it assigns them."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterator

_BINDING = (ast.Assign, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.With)


def names_read(source: str) -> set[str]:
    """`source` is plain Python, as IPython has transformed it. Raises SyntaxError."""
    needed, bound = set[str](), set[str]()
    for statement in ast.parse(source).body:
        table = symtable.symtable(re.sub(r"\b(await|async) ", "", ast.unparse(statement)), "<cell>", "exec")
        own = {node.id for target in _targets(statement) for node in ast.walk(target) if isinstance(node, ast.Name)}
        needed |= (set(_globals_read(table)) | set(_hidden_reads(statement))) - bound - own
        if isinstance(statement, _BINDING):
            bound |= {
                symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()
            }
    return needed


def _targets(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.With):
        return [item.optional_vars for item in statement.items if item.optional_vars]
    return [statement.target] if isinstance(statement, ast.For) else []


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced() and symbol.is_global())
    for child in table.get_children():
        yield from _globals_read(child)


def _hidden_reads(statement: ast.stmt) -> Iterator[str]:
    """`x += 1` and `del x` need x, and so may the text of a magic or a shell line."""
    for node in ast.walk(statement):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            yield node.id
        elif isinstance(node, ast.Call) and ast.unparse(node.func).startswith("get_ipython()."):
            text = " ".join(str(arg.value) for arg in node.args if isinstance(arg, ast.Constant))
            is_shell = ast.unparse(node.func).endswith(("system", "getoutput"))
            yield from re.findall(r"[${](\w+)" if is_shell else r"[^\W\d]\w*", text)
