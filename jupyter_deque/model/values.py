"""The one rule by which typed text becomes a value, whether it came from a form, a command line or a sweep.

A command gets the text as it is. A notebook gets a Python or JSON literal as that value, and all else as text; where
its `parameters` cell has a default, the text must be of the default's type, None, or in quotes. Nothing is run as code.
"""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jupyter_deque.model.base import MAX_TEXT_CHARS, Json
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.limits import MAX_DEPTH, check_plain, too_deep
from jupyter_deque.model.parameters import TYPED, as_json, as_typed, is_typed

_NAMES = {"True": True, "true": True, "False": False, "false": False, "None": None, "null": None}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.IGNORECASE)
_EXPECTED: dict[type, str] = {
    bool: "True or False",
    int: "a number",
    float: "a number",
    list: "a list, such as [1, 'a']",
    tuple: "a tuple, such as (1, 'a')",
    set: "a set, such as {1, 'a'}",
    dict: "a dict, such as {'a': 1}",
}


def for_command(parameters: Json) -> Json:
    """As they were typed. A number that is spelled as Python spells it is stored as one."""

    def spelled(text: str) -> object:
        with suppress(ValueError):
            if str(value := _NAMES[text] if text in _NAMES else _number(text)) == text:
                return value
        return text

    return {name: spelled(as_typed(value)) if is_typed(value) else value for name, value in parameters.items()}


def for_notebook(parameters: Json, defaults: Mapping[str, str]) -> Json:
    """`defaults` are as the notebook writes them. Reading the result again changes nothing."""
    values = {}
    for name, value in parameters.items():
        kind = _type_of(defaults.get(name, "None"))
        if is_typed(value):
            value = _read(name, as_typed(value), kind if TYPED in value else None, defaults.get(name, ""))
        values[name] = as_json(tuple(value) if kind is tuple and isinstance(value, list) else value)
    check_plain(values, "A parameter")
    return values


def value_of(stored: Any) -> object:
    """A parameter that `for_notebook` gave, as the notebook gets it."""
    return _read("", as_typed(stored), None, "") if is_typed(stored) else stored


def parse_python(source: str) -> ast.Module:
    """Raises ValueError for whatever is not Python, or is too long to look at."""
    if len(source) > MAX_TEXT_CHARS:
        raise ValueError("this is too long")
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for "\d", which is the author's affair
            return ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("this is not Python") from None


@lru_cache(maxsize=128)  # a sweep asks for each of its values
def _type_of(default: str) -> type | None:
    with suppress(ValueError):
        node = _expression(f"({default})")
        by_node = {ast.JoinedStr: str, ast.List: list, ast.ListComp: list, ast.Tuple: tuple, ast.Dict: dict}
        if kind := by_node.get(type(node)):
            return kind
        return None if (value := _evaluate(node)) is None else type(value)
    return None


def _read(name: str, text: str, kind: type | None, default: str) -> object:
    word = text.strip()
    if kind is str and word != "None" and not word.startswith(("'", '"')):
        return text
    if kind is None or kind not in _EXPECTED:
        with suppress(ValueError):
            return _literal(word)
        return text
    try:
        return _read_as(kind, word)
    except (ValueError, TypeError):  # the latter for a list in a set
        raise refuse(
            "parameters",
            f"{name}={text[:80]} is not {_EXPECTED[kind]}, as its default {default[:80]} is. Mend it. "
            f"""To give text, put it in quotes: "{name}='…'". To give any other type, use --parameters.""",
        ) from None


def _read_as(kind: type, word: str) -> object:
    """A value of that kind, None, or text that was in quotes."""
    if kind is bool and word.lower() in _SWITCHES:
        return _SWITCHES[word.lower()]
    if kind in (int, float) and _NOT_FINITE.fullmatch(word):
        return float(word)
    try:
        value = _literal(word)
    except ValueError:
        if "," not in word:
            raise
        value = _literal(f"({word})")
    if value is None or isinstance(value, str):
        return value
    if kind is int and isinstance(value, float) and value.is_integer() and "e" in word.lower():
        return int(value)
    if type(value) is kind or (kind in (int, float) and type(value) in (int, float)):
        return value
    if kind in (list, tuple, set) and isinstance(value, list | tuple):
        return kind(value)
    if kind in (list, set) and isinstance(value, int | float):  # a tuple is its commas, and its length has a meaning
        return kind([value])
    raise ValueError("this is of another type")


def _number(word: str) -> float:
    with suppress(ValueError):
        return int(word)
    if not math.isfinite(number := float(word)):
        raise ValueError("this is a word")
    return number


def _literal(word: str) -> object:
    if word in _NAMES:
        return _NAMES[word]
    if not re.fullmatch(r"""[({["'].*[])}"']|(float|set)\(.*\)""", word, re.DOTALL):
        return _number(word)
    if len(word) > MAX_TEXT_CHARS:
        raise refuse("parameters", f"A value has more than {MAX_TEXT_CHARS} characters. Move it to a file.")
    with suppress(ValueError, RecursionError):
        check_plain(value := json.loads(word, parse_constant=_number), "A parameter")
        return value
    return _evaluate(_expression(word))


def _expression(source: str) -> ast.expr:
    match parse_python(source).body:
        case [ast.Expr(value=node)]:
            return node
    raise ValueError("this is not one value")


def _evaluate(node: ast.expr | None, depth: int = 0) -> Any:
    if depth >= MAX_DEPTH:
        raise too_deep("A parameter")

    def each(nodes: list[Any]) -> list[Any]:
        return [_evaluate(inner, depth + 1) for inner in nodes]

    with suppress(TypeError, OverflowError):  # a list as a key, a sign before text, or a number beyond all use
        match node:
            case ast.Constant(value=str() | None as value):
                return value
            case ast.Constant(value=int() | float() as number) if math.isfinite(number):
                return number
            case ast.Name(id=name) if name in _NAMES:
                return _NAMES[name]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -_evaluate(operand, depth + 1) if isinstance(sign, ast.USub) else +_evaluate(operand, depth + 1)
            case ast.List(elts=items):
                return each(items)
            case ast.Tuple(elts=items):
                return tuple(each(items))
            case ast.Set(elts=items):
                return set(each(items))
            case ast.Dict(keys=keys, values=items):
                return dict(zip(each(keys), each(items), strict=True))
            case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str() as word)], keywords=[]):
                return float(word)
            case ast.Call(func=ast.Name(id="set"), args=[], keywords=[]):
                return set()
    raise ValueError("this is not a literal")
