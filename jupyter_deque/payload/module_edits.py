"""What a piece of code may change in modules, as its text tells.

Libraries change themselves all the time, so only the user's code can say which changes are the user's.
"""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .module_places import GONE, WITHIN, Step, chain_of, is_deques, part_of, place_of, read

Path = tuple[str, list[Step]]
"""A module, and the steps from it."""
_MUTATORS = {"append", "extend", "insert", "remove", "pop", "clear", "update", "add", "discard", "setdefault", "sort"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_KEPT_OTHERWISE = re.compile(
    r"os:environ|sys:(path|std|displayhook)|warnings:filters|pandas:options|matplotlib.*:rcParams|logging:root"
    r"|torch\.backends\.cudnn:(benchmark|deterministic|enabled)|(IPython|ipykernel)\b"
)
_SETTER = re.compile(r".*[:.]((set|enable|disable|configure|register|use)(_\w+|locale|defaulttimeout)?|config\.update)")
_HARMLESS_SETTER = re.compile(
    r"(numpy|pandas|polars|sklearn|matplotlib|seaborn|IPython|matplotlib_inline|logging|faulthandler)\b"
    r"|torch\b.*(default_d|printoptions|grad_enabled|matmul_precision|deterministic|set_device|rng_state)"
    r"|.*(seed|verbosity|progress_bar|_threads|anomaly)"
)
"""What these set is in `libraries.py`, or belongs to one job, or changes no result."""


class Edit(NamedTuple):
    kind: str
    """To "set", "delete" or "call" the last step, change something "within" it, or "set any" attribute of it."""
    root: str
    steps: list[Step]


class Code(NamedTuple):
    edits: list[Edit]
    imports: dict[str, Path]


def edits_in(node: ast.AST, *, is_in_a_function: bool = False) -> Iterator[Edit]:
    if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
        yield _edit("set" if isinstance(node.ctx, ast.Store) else "delete", node)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and not is_in_a_function:
        yield _edit("call", node.value.func)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATORS:
        yield _edit("within", node.func.value)
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("setattr", "delattr") and node.args[1:]:
        if isinstance(name := getattr(node.args[1], "value", None), str):
            yield _edit("set" if node.args[2:] else "delete", ast.Attribute(node.args[0], name))
        else:
            yield _edit("set any", node.args[0])
    for child in ast.iter_child_nodes(node):
        yield from edits_in(child, is_in_a_function=is_in_a_function or isinstance(node, _FUNCTIONS))


def _edit(kind: str, node: ast.expr) -> Edit:
    root, steps, is_whole = chain_of(node)
    return Edit(kind if is_whole else "within", root if is_whole or kind != "call" else "", steps)


@functools.cache
def parse(source: str) -> Code:
    """`source` is plain Python, as IPython has transformed it."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return Code([], {})
    code = Code([edit for edit in edits_in(tree) if edit.root], {})
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                code.imports[alias.asname or top] = alias.name if alias.asname else top, []
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            code.imports.update({alias.asname or alias.name: (node.module, [alias.name]) for alias in node.names})
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("run_cell_magic", "run_line_magic"):
            texts = [getattr(argument, "value", None) for argument in node.args]
            if texts and texts[0] in ("time", "timeit", "capture", "prun") and isinstance(texts[-1], str):
                code.edits.extend((inner := parse(texts[-1])).edits)
                code.imports.update(inner.imports)
    return code


@functools.lru_cache(1)
def unused_imports(sources: tuple[str, ...]) -> list[str]:
    """Parts of packages that are imported and never named again, and so for their effect, if they are modules."""
    uses = set(re.findall(r"\w+", re.sub(r"(?m)^\s*(from [\w.]+ )?import .*", "", "\n".join(sources))))
    found = [(name, path) for source in sources for name, path in parse(source).imports.items()]
    return [f"{module}.{steps[0]}" for name, (module, steps) in found if steps and name not in uses]


def literals_and_changed(source: str) -> tuple[dict[str, Any], set[str], set[str]]:
    """Of a module: the globals whose first value is plain to see, and those that its functions assign or change."""
    tree = ast.parse(source)
    functions = [node for node in ast.walk(tree) if isinstance(node, _FUNCTIONS)]
    in_functions = {id(node) for function in functions for node in ast.walk(function)}
    assigned = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    changed = {edit.root for node in functions for edit in edits_in(node, is_in_a_function=True)}
    at_top = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in in_functions]
    bound = [node.id for node in at_top if not isinstance(node.ctx, ast.Load)]
    bound += [edit.root for node in tree.body for edit in edits_in(node) if edit.root not in changed]
    literals = {}
    for node in tree.body:
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            name = getattr(node.targets[0] if isinstance(node, ast.Assign) else node.target, "id", "")
            try:
                if bound.count(name) == 1:
                    literals[name] = ast.literal_eval(node.value)
            except (ValueError, TypeError):
                continue
    return literals, assigned, changed


def _locate(edit: Edit, namespace: dict[str, Any], imports: dict[str, Path]) -> Path:
    """The innermost module on its way, and the steps from there. No module, if it starts from a plain variable."""
    value = namespace.get(edit.root, GONE)
    module, steps = imports.get(edit.root, ("", []))
    if issubclass(type(value), type(sys)):
        module, steps = value.__name__, []
    elif issubclass(type(value), type):
        module, steps = value.__module__, value.__qualname__.split(".")
    elif value is not GONE and not (steps and read(place_of(module, steps)) is value):
        return "", []
    steps = [*steps, *edit.steps]
    while len(steps) > (edit.kind in ("set", "delete")):
        inner = part_of(sys.modules.get(module), steps[0])
        if not issubclass(type(inner), type(sys)) or sys.modules.get(name := inner.__name__) is not inner:
            break
        module, steps = name, steps[1:]
    is_known = module in sys.modules and not is_deques(module) and "<locals>" not in steps
    return (module, steps) if is_known and (not steps or isinstance(steps[0], str)) else ("", [])


def located_edits(sources: list[str], namespace: dict[str, Any], *, calls: bool = False) -> Iterator[Edit]:
    """Either the calls or the others, with a module as the root of each."""
    codes = [parse(source) for source in sources]
    imports = {name: origin for code in codes for name, origin in code.imports.items()}
    for edit in (edit for code in codes for edit in code.edits if (edit.kind == "call") == calls):
        module, steps = _locate(edit, namespace, imports)
        if module and not _KEPT_OTHERWISE.match(place_of(module, steps)):
            yield Edit(edit.kind, module, steps)


def assigned_in_modules(source: str, namespace: dict[str, Any]) -> list[str]:
    """The places that a module's code may assign in those that it has imported. Most modules need no parsing."""
    roots = re.findall(r"^\s+(\w+)\.[^\s(=]+ *=[^=]", source, re.MULTILINE)
    if not any(issubclass(type(namespace.get(root)), (type(sys), type)) for root in roots):
        return []
    return [place_of(*edit[1:]) for edit in located_edits([source], namespace) if edit.kind == "set"]


def places_of(edit: Edit) -> list[str]:
    """Those in a library that it has changed, if it has run."""
    if not edit.steps and edit.kind != "set any":
        return []
    value = read(place_of(edit.root, edit.steps)) if edit.steps else sys.modules[edit.root]
    if edit.kind == "set any":
        parts = {name: part for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
        return [place_of(edit.root, [*edit.steps, name]) for name, part in parts.items() if _may_be_the_users(part)]
    if edit.kind == "within":
        return [place_of(edit.root, edit.steps) + WITHIN] if isinstance(value, (dict, list, set)) else []
    return [place_of(edit.root, edit.steps)] if value is not GONE or edit.kind == "delete" else []


def _may_be_the_users(value: Any) -> bool:
    is_plain = type(value) in (str, int, float, bool, type(None), tuple, list, dict, set)
    return is_plain or getattr(value, "__module__", "") == "__main__"


def sets_unknown_state(edit: Edit) -> bool:
    place = place_of(edit.root, edit.steps)
    return bool(_SETTER.fullmatch(place)) and not _HARMLESS_SETTER.match(place)
