"""YAML as people write it, within limits, and with the line of every key."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from jupyter_deque.model.base import FieldPath, Json
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.limits import MAX_CHARS, MAX_DEPTH, check_plain, too_deep
from jupyter_deque.model.parameters import typed

MAX_YAML_CHARS = 2**20
MAX_YAML_VALUES = 20_000  # with each alias counted in full
_MERGE = "tag:yaml.org,2002:merge"
_SLIPS = {"\t": "Indent with spaces, not tabs.", "```": "Remove the lines of backticks around it."}
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# What these mean depends on the parameter's default.
_UNCLEAR = re.compile(r"(?i:yes|no|on|off)|None|\(.*\)|0\d+|\d+\.\d+0")


@dataclass(frozen=True)
class YamlFile:
    name: str
    data: Json
    lines: dict[FieldPath, int]

    def locate(self, path: FieldPath) -> str:
        """The start of a message about this key, or about the nearest one above it."""
        known = (self.lines.get(_folded(path[:end])) for end in range(len(path), 0, -1))
        line = next(filter(None, known), None)
        return f"{self.name}, line {line}: " if line else f"{self.name}: "


def fold(key: str) -> str:
    """`Time-Limit` and `timeLimit` as `time_limit`."""
    return re.sub(r"[-\s]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", key.strip())).lower()


def _folded(path: FieldPath) -> FieldPath:
    return tuple(fold(step) if isinstance(step, str) else step for step in path)


def read_yaml(text: str, name: str, is_typed: Callable[[FieldPath], bool] = lambda path: False) -> YamlFile:
    """Values stay text, but for null and where `is_typed`.

    The models parse them, so that YAML's own guesses can't make 1.10 into 1.1, 2:30 into 150, or "no" into false.
    """
    if len(text) > MAX_YAML_CHARS:
        raise TooLarge(f"{name} is larger than {MAX_YAML_CHARS // 2**20} MiB. Move its data to another file.")
    check_plain(text, name)
    # Text that is copied from a web page has no-break spaces in its indents and after its colons.
    text = re.sub(r"(?m)^[ \xa0-]+|:\xa0", lambda blanks: blanks[0].replace("\xa0", " "), text)
    text = "\n".join(line.rstrip(" \t") for line in text.lstrip("\ufeff").replace("\r\n", "\n").split("\n"))
    try:
        _check_shape(text, name)
        roots = [root for root in yaml.compose_all(text, _LOADER) if root.value]
    except yaml.YAMLError as error:
        if "nesting depth" in str(error):  # libyaml looks ahead, and so may meet its own limit first
            raise too_deep(name) from None
        mark = getattr(error, "problem_mark", None)
        where = f"{name}, line {mark.line + 1}" if mark else name
        line = "".join(text.split("\n")[mark.line : mark.line + 1]) if mark else ""
        mend = next((mend for sign, mend in _SLIPS.items() if sign in line), "Check its indents, colons and quotes.")
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise Invalid(f"{where}: this is not YAML ({problem}). {mend}") from None
    if len(roots) != 1 or not isinstance(roots[0], yaml.MappingNode):
        what = "is empty" if not roots else "holds several documents" if roots[1:] else "is not a map"
        raise Invalid(f"{name} {what}. It must hold one map, with a `key: value` on each line.")
    reader = _Reader(name, is_typed)
    data = reader.read(roots[0], ())
    check_plain(data, name)
    return YamlFile(name, data, reader.lines)


def check_yaml(text: str, name: str) -> None:
    """The limits alone, for a file that another reader takes, and whose mistakes that one names."""
    with suppress(Invalid):
        read_yaml(text, name)


_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _check_shape(text: str, name: str) -> None:
    """Before a tree is built, which recurses."""
    depth = 0
    for number, event in enumerate(yaml.parse(text, _LOADER)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        _check_limits(name, depth, number // 2)


def _check_limits(name: str, depth: int, values: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep(name)
    if values > MAX_YAML_VALUES:
        raise TooLarge(f"{name} has more than {MAX_YAML_VALUES} values, with its aliases expanded. Shorten it.")


class _Reader:
    def __init__(self, name: str, is_typed: Callable[[FieldPath], bool]) -> None:
        self._name, self._is_typed = name, is_typed
        self._values, self._chars = 0, 0
        self.lines: dict[FieldPath, int] = {}

    def _spend(self, text: str) -> None:
        self._chars += len(text)
        if self._chars > MAX_CHARS:
            raise TooLarge(
                f"{self._name} holds more than {MAX_CHARS // 2**20} MiB, with its aliases expanded. Shorten it."
            )

    def read(self, node: yaml.Node, path: FieldPath, depth: int = 0) -> Any:
        """`path` is folded."""
        self._values += 1
        _check_limits(self._name, depth, self._values)
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self._refusal(node, f"the tag {node.tag} is not read. Put the value in quotes.")
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._read_map(node, path, depth + 1)
        assert isinstance(node, yaml.ScalarNode)
        self._spend(node.value)
        if node.style:
            return node.value
        if self._is_typed(path) and _is_one_value(path) and _UNCLEAR.fullmatch(node.value):
            return typed(node.value)
        return _typed(node.value) if node.tag.endswith(":null") or self._is_typed(path) else node.value

    def _read_map(self, node: yaml.MappingNode, path: FieldPath, depth: int) -> Json:
        inherited: Json = {}
        own: Json = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(other, yaml.MappingNode):
                        raise self._refusal(key, "<< takes a map, or a list of maps.")
                    inherited = self.read(other, path, depth) | inherited
            elif not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key, "a key must be a word. Put a value that starts with { in quotes.")
            elif key.value in own:
                raise self._refusal(key, f'"{key.value}" is given twice. Keep one.')
            else:
                self._spend(key.value)
                self.lines[inner := (*path, fold(key.value))] = key.start_mark.line + 1
                own[key.value] = self.read(value, inner, depth)
        return inherited | own

    def _refusal(self, node: yaml.Node, message: str) -> Invalid:
        return Invalid(f"{self._name}, line {node.start_mark.line + 1}: {message}")


def _is_one_value(path: FieldPath) -> bool:
    """A whole parameter, or one of a sweep's list."""
    path = path[2:] if path[0] == "steps" else path  # in a flow's file
    if path[0] not in ("parameters", "sweep"):
        return False
    return len(path) == (3 if path[0] == "sweep" else 2) and isinstance(path[-1], int) == (path[0] == "sweep")


def _typed(text: str) -> object:
    """As YAML 1.2 reads a plain value, so that 1e-3 is a number."""
    if re.fullmatch(r"[-+]?\d{1,100}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return _WORDS.get(text.lower(), text)


def write_yaml(data: object) -> str:
    class Dumper(yaml.SafeDumper):
        pass

    def represent(dumper: Dumper, text: str) -> yaml.Node:
        style = "|" if "\n" in text else None if _typed(text) == text and not _UNCLEAR.fullmatch(text) else "'"
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)

    Dumper.add_representer(str, represent)
    readable = yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True)
    if re.search("[\x85\xa0\u2028\u2029]", readable):  # unless they are escaped, these read back as blanks
        return yaml.dump(data, Dumper=Dumper, sort_keys=False)
    return readable
