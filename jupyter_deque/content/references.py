"""Which of a project's source a command leads to: by imports, and by the names in its strings, scripts and settings.

In doubt a file counts, since one too many costs only time.
"""

import ast
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from jupyter_deque.content.matching import is_code
from jupyter_deque.content.plain_uses import PlainUses, appends, reads
from jupyter_deque.formats.paths import is_beneath
from jupyter_deque.formats.python_source import parse
from jupyter_deque.model.raw_spec import value_at

_WORD = re.compile(r"[\w.~/+-]+")
_PATTERN = re.compile(r"[\w.~/+?\[\]-]*\*[\w.~/+*?\[\]-]*")
_REDIRECTED = re.compile(r"""(?:>|\btee (?:-a )?) *["']?([\w.~/+-]+)""")
_READS, _WRITES = re.compile(r"(?i)(?<![a-z])(read|load)"), re.compile(r"(?i)write|save|dump|>")
_IMPORTS_BY_NAME = re.compile(r"import_module|__import__|runpy|iter_modules|walk_packages|[\"']-m[\"']")
_ENTRY_POINT = re.compile(r"""(?m)^\s*["']?([\w-]+)["']?\s*=\s*["']?([\w.]+):\w""")
_READ_BY = {"make": "Makefile", "snakemake": "Snakefile", "uv": "uv.lock"}
_NAMING_FIELDS = (("command",), ("args",), ("parameters",), ("sweep",), ("environment", "setup"))


class Reached(NamedTuple):
    files: set[str]
    words: set[str]
    """All that those files and the command say which might be a path."""
    may_write: set[str]
    """Those words, but for the ones that the code plainly only reads."""
    redirected: set[str]
    """Those to which a shell sends output, or Python appends."""


def code_of(path: str) -> str:
    """A notebook's is in its code cells, so saving new outputs changes nothing."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            text = file.read()
    except OSError:
        return ""
    try:
        cells = json.loads(text)["cells"] if path.lower().endswith(".ipynb") else None
        return text if cells is None else "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
    except (ValueError, KeyError, TypeError):
        return text


def words_in(value: object) -> Iterator[str]:
    """Of a text, or of any part of a spec. A text counts whole too, since a path may have spaces."""
    if isinstance(value, str):
        yield from _WORD.findall(value)
        yield from _PATTERN.findall(value) if "*" in value else []
        yield from [value] if " " in value and value.isprintable() and len(value) < 256 else []
    elif isinstance(value, dict | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from words_in(one)


class _References(NamedTuple):
    imports: set[str]
    programs: set[str]
    """Those of its words that may name a module or a program."""
    words: set[str]
    may_write: set[str]
    redirected: set[str]


Parsed = dict[str, _References]
"""What each file says, so that a flow's steps read it once."""


def reached_by(spec: object, file: str, project: str, source: Collection[str], parsed: Parsed) -> Reached:
    """`source` has the project's files and its libraries', and `file` is the job's main one, if it has one."""
    index = _Index(source, project)
    words = {word for field in _NAMING_FIELDS for word in words_in(value_at(spec, *field))}
    found = Reached(set(), words, set(words), set(_REDIRECTED.findall(str(value_at(spec, "command")))))
    waiting = [*filter(None, [file]), *index.named(words), *index.maybe_run(words)]
    while waiting:
        if (path := waiting.pop()) not in found.files:
            found.files.add(path)
            own = parsed[path] = parsed.get(path) or _references_in(path)
            found.words.update(own.words)
            found.may_write.update(own.may_write)
            found.redirected.update(own.redirected)
            waiting += [*index.imported(own.imports), *index.maybe_run(own.programs), *index.named(own.words)]
    return found


def _references_in(path: str) -> _References:
    text = code_of(path)
    if not path.lower().endswith((".py", ".ipynb")) or not (tree := parse(text)):
        words = set(words_in(text := re.sub(r"(?m)^\s*#.*", "", text)))
        redirected = set(_REDIRECTED.findall(text) if path.endswith((".sh", ".bash")) else ())
        programs = {word for word in words if "." in word or is_code(path)}
        others = [line for line in text.splitlines() if not _READS.search(line) or _WRITES.search(line)]
        return _References(set(), programs, words, set(words_in(others)), redirected)
    modules, words, may_write, comments = set[str](), set[str](), set[str](), set[ast.AST]()
    uses, appended = PlainUses(tree), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.update(f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names)
        elif isinstance(node, ast.Expr):
            comments.add(node.value)
        elif isinstance(node, ast.Constant) and node not in comments:
            words.update(own := set(words_in(node.value)))
            if own and not uses.is_only(reads, node):
                may_write.update(own)
                if uses.is_only(appends, node) and re.search(r"\w\.\w+$", str(node.value)):  # a file's whole name
                    appended.update(own)
    programs = words if _IMPORTS_BY_NAME.search(text) else {word for word in words if "." in word}
    return _References(modules, programs, words, may_write, appended)


class _Index:
    def __init__(self, source: Iterable[str], project: str) -> None:
        self._by_name, self._by_module = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        self._entry_points: dict[str, str] = {}
        self._code_of = cache(code_of)
        for path in source:
            *folders, name = path.split("/")
            stem, suffix = os.path.splitext(name)
            # Elsewhere a word such as "data" or "home" would take in a whole library.
            own_folders = folders[project.rstrip("/").count("/") + 1 :] if is_beneath(path, project) else []
            for key in {name, *own_folders, *([] if is_code(path) else [stem])}:
                self._by_name[key].append(path)
            if suffix in (".py", ".pyx"):
                parts = folders if stem in ("__init__", "__main__") else [*folders, stem]
                for start in range(len(parts)):
                    self._by_module[".".join(parts[start:])].append(path)
            if name in ("pyproject.toml", "setup.cfg"):
                self._entry_points |= dict(_ENTRY_POINT.findall(code_of(path)))

    def named(self, words: Iterable[str]) -> Iterator[str]:
        """By a file's name or a folder's, which stands for all in it. Settings need no suffix, as in Hydra."""
        for word in words:
            yield from self._by_name.get(os.path.basename(word.rstrip("/.")), ())

    def imported(self, modules: Iterable[str]) -> Iterator[str]:
        """Each with the packages above it. A name may go on to a class or a function."""
        for parts in (module.split(".") for module in modules):
            for end in range(len(parts)):
                yield from self._by_module.get(".".join(parts[: end + 1]), ())

    def maybe_run(self, words: Iterable[str]) -> Iterator[str]:
        """`train.Net` leads to train.py if that has such a name, and so `train.csv` doesn't."""
        for word in words:
            yield from self._by_name.get(_READ_BY.get(word, ""), ())
            name = self._entry_points.get(word, word).strip(".")
            module, _, last = name.rpartition(".")
            defined = rf"(?m)^(class |def |from .*\b)?{re.escape(last)}\b"
            is_deep = ".".join(name.split(".")[:2]) in self._by_module
            if is_deep or any(re.search(defined, self._code_of(path)) for path in self._by_module.get(module, ())):
                yield from self.imported([name])
