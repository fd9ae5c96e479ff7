"""What a global of the project's is computed from, as the text of its modules tells. It errs toward more."""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .module_edits import edits_in
from .module_places import WITHIN

MOST_STEPS = 200
"""Beyond these, as in a large library that is checked out, a value is taken to be the process's own."""
CALL = "()"
DEFAULTS = "(=)"
"""After a function's name, for the defaults of its arguments."""
_QUOTE = "'"
"""Before a word that is in a text, and no name."""
_OF_A_PROCESS = re.compile(
    r"\b((cuda|cudnn|nvidia|nvml|accelerat)\w*|[cgtx]pus?|mps|devices?|backends?|cores|threads|getaffinity|psutil"
    r"|(get)?p?pid|(get)?hostname|platform|uname|socket|getuser|rank|distributed|version|sys|parse (known )?args"
    r"|tempfile|which|import error|module not found error|find spec|base settings|get ipython|workers|jobs"
    r"|secret|password|credentials?|token(?! hex)|api key|auth|authorization|keyring|getpass|dotenv)\b"
)
_OF_A_FOLDER = re.compile(r"__file__|cwd|getcwd|home|expanduser|resolve|absolute|abspath|realpath")
_BY_CHANCE = re.compile(
    r"\b(rand(n|om|int|perm|range)?|rng|shuffle|sample|test split|urandom|token hex"
    r"|uuid\d|(strf)?time|(utc)?now|today|mkdtemp)\b"
)


class Statement(NamedTuple):
    text: str
    words: frozenset[str]
    imports: tuple[str, ...] = ()


Table = dict[str, list[Statement]]
"""By name, what binds it. By name with `WITHIN`, what may change its object."""


def _words_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
        return
    if isinstance(node, ast.Call):
        yield CALL
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from (_QUOTE + word for word in re.findall(r"\w+", node.value[:200]))
    elif not isinstance(getattr(node, "ctx", None), ast.Store):
        yield from (word for _, field in ast.iter_fields(node) if isinstance(field, str) for word in field.split("."))
    for child in ast.iter_child_nodes(node):
        yield from _words_in(child)


def _imports_in(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, (ast.Import, ast.ImportFrom)):
            yield from (_dotted(part, alias) for alias in part.names)


def _dotted(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    return "." * getattr(node, "level", 0) + ".".join(filter(None, [getattr(node, "module", ""), alias.name]))


def _names_set_by(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
        return {statement.name, *(name for node in nodes if isinstance(node, ast.Global) for name in node.names)}
    local = {id(name) for node in nodes if isinstance(node, ast.comprehension) for name in ast.walk(node.target)}
    names = [node for node in nodes if isinstance(node, ast.Name) and id(node) not in local]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    bound |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    bound |= {node.name for node in nodes if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    changed = {edit.root for edit in edits_in(statement)}
    for node in nodes:  # such as `shuffle(rows)`
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and node.value.args:
            changed.add(getattr(node.value.args[0], "id", ""))
    return bound | {name + WITHIN for name in changed}


@functools.cache
def table_of(source: str) -> Table:
    """A class's attributes and methods are among the names. What an import binds has no text."""
    table: Table = {}
    lines = source.split("\n")

    def add(body: list[ast.stmt]) -> set[str]:
        added = set[str]()
        for node in body:
            text = "\n".join(lines[node.lineno - 1 : node.end_lineno])
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for alias in node.names:
                    path = _dotted(node, alias)
                    name = alias.asname or alias.name.partition(".")[0]
                    table.setdefault(name, []).append(Statement("", frozenset(path.split(".")), (path,)))
            elif isinstance(node, ast.ClassDef):
                head = {word for part in node.bases + node.decorator_list for word in _words_in(part)}
                members = {f"{node.name}.{name}" for name in add(node.body)}
                for member in members:
                    table[member] = table[member.partition(".")[2]][-1:]
                table.setdefault(node.name, []).append(Statement(lines[node.lineno - 1], frozenset(head | members)))
            elif not re.match(r"if __name__ *==", text):
                statement = Statement(
                    text, frozenset(_words_in(node)), tuple(_imports_in(node)) if "import " in text else ()
                )
                added |= (names := _names_set_by(node))
                for name in names:
                    table.setdefault(name, []).append(statement)
                if isinstance(node, ast.FunctionDef):
                    defaults = list(filter(None, [*node.args.defaults, *node.args.kw_defaults]))
                    head = {word for default in defaults for word in _words_in(default)}
                    table[node.name + DEFAULTS] = [Statement(ast.unparse(node.args), frozenset(head))]
                    added.add(node.name + DEFAULTS)
        return added

    try:
        add(ast.parse(source).body)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    return table


def _spaced(words: Iterable[str]) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", ",".join(words)).lower()


class Origin(NamedTuple):
    names: dict[str, list[str]]
    """By module, the keys of its table that the value follows from."""
    words: set[str]

    @property
    def variables(self) -> list[str]:
        """Those of the environment that it may read."""
        if self.words.isdisjoint({"environ", "getenv", "expandvars"}):
            return []
        return sorted(word[1:] for word in self.words if word.startswith(_QUOTE) and word.isupper())

    @property
    def is_of_the_process(self) -> bool:
        reads_any = self.words & {"environ", "getenv"} and (
            not self.variables or self.words & {"items", "copy", "dict"}
        )
        return bool(_OF_A_PROCESS.search(_spaced(self.words)) or reads_any)

    @property
    def is_of_a_folder(self) -> bool:
        return any(map(_OF_A_FOLDER.fullmatch, self.words))

    @property
    def is_by_chance(self) -> bool:
        return bool(_BY_CHANCE.search(_spaced(word for word in self.words if not word.startswith(_QUOTE))))


def _imported(module: str, statement: Statement) -> Iterator[str]:
    """The modules that it may name."""
    for name in statement.imports:
        level = len(name) - len(name.lstrip("."))
        is_package = hasattr(sys.modules.get(module), "__path__")
        base = module.split(".")[: module.count(".") + 1 + is_package - level] if level else []
        parts = [*base, *filter(None, name.split("."))]
        yield from (".".join(parts), ".".join(parts[:-1]))


def origin_of(module: str, name: str, sources: dict[str, str], counts: Callable[[str, str], bool]) -> Origin:
    """`sources` has the text of the project's modules, and `counts` says whether to follow a module's key."""
    names: dict[str, set[str]] = {}
    words, pending = {name}, [(module, frozenset([name]))]
    seen = set[tuple[str, frozenset[str]]]()
    while pending:
        if len(seen) > MOST_STEPS:
            own = table_of(sources[module])[name]
            return Origin({}, {"pid"}.union(*(statement.words for statement in own)))
        if (step := pending.pop()) in seen or step[0] not in sources:
            continue
        seen.add(step)
        home, wanted = step
        table = table_of(sources[home])
        for key in table.keys() & {"*", *wanted, *(word + WITHIN for word in wanted)}:
            if not counts(home, key):
                continue
            names.setdefault(home, set()).add(key)
            for statement in table[key]:
                words |= statement.words
                if statement.text:
                    pending.append((home, statement.words))
                pending += [(other, wanted | statement.words) for other in _imported(home, statement)]
    return Origin({home: sorted(keys) for home, keys in names.items()}, words)
