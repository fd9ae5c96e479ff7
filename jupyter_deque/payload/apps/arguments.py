"""From a request's JSON to the arguments of a function."""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter
from typing import Any

NO_BODY = object()
_IN_JSON = {
    str: "a string",
    bool: "true or false",
    int: "an integer",
    float: "a number",
    list: "an array",
    dict: "an object",
    type(None): "null",
}


class Unfit(Exception):
    """With the sentence that says why the body doesn't fit the function."""


def _choices(hint: Any) -> list[Any]:
    """The classes that a hint allows."""
    if typing.get_origin(hint) in (typing.Union, getattr(types, "UnionType", typing.Union)):
        return [choice for part in typing.get_args(hint) for choice in _choices(part)]
    kind = typing.get_origin(hint) or hint
    return [dict if isinstance(kind, type) and issubclass(kind, collections.abc.Mapping) else kind]


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "model_validate"))


class Signature:
    def __init__(self, function: Callable[..., object], name: str) -> None:
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            signature = inspect.signature(lambda *args, **keywords: None)
        every = list(signature.parameters.values())
        self._name = name
        self._named = {one.name: one for one in every if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
        self._takes_any_name = any(one.kind == one.VAR_KEYWORD for one in every)
        self._takes_any_value = any(one.kind == one.VAR_POSITIONAL for one in every)
        self._required = [one.name for one in self._named.values() if one.default is one.empty]
        self._hints = {one.name: one.annotation for one in self._named.values()}
        for one in (one for one in self._named.values() if isinstance(one.annotation, str)):
            with suppress(Exception):  # it may name what is imported only for a type checker
                module = inspect.getmodule(inspect.unwrap(function))
                self._hints[one.name] = eval(one.annotation, vars(module))

    def described(self) -> list[dict[str, object]]:
        """Without the defaults, which may be secrets."""
        return [{"name": name, "required": name in self._required} for name in self._named]

    def arguments_for(self, body: object) -> tuple[list[object], dict[str, object]]:
        if body is not NO_BODY and not isinstance(body, dict) and not self._named and self._takes_any_value:
            return [body], {}
        given = self._by_name(body)
        takes = f"It takes: {', '.join(self._named) or 'nothing'}."
        if not self._takes_any_name and (unknown := [name for name in given if name not in self._named]):
            raise Unfit(f'{self._name} has no parameter "{unknown[0][:100]}". {takes}')
        if missing := [name for name in self._required if name not in given]:
            raise Unfit(f"{self._name} needs {', '.join(missing)}. Send a JSON object with a key for each.")
        given = {name: self._checked(name, value) if name in self._named else value for name, value in given.items()}
        in_order = [one for one in self._named.values() if one.kind == Parameter.POSITIONAL_ONLY]
        return [given.pop(one.name, one.default) for one in in_order], given

    def _by_name(self, body: object) -> dict[str, object]:
        if body is NO_BODY:
            return {}
        first = next(iter(self._required or self._named), None)
        if not isinstance(body, dict):
            if first is None or len(self._required) > 1:
                names = ", ".join(self._named) or "no keys"
                raise Unfit(f"{self._name} can't take {_IN_JSON[type(body)]} alone. Send a JSON object with {names}.")
            return {first: body}
        if first is None or len(self._named) > 1 or self._takes_any_name:
            return body
        if any(kind is dict or _is_record(kind) for kind in _choices(self._hints[first])):
            return {first: body}
        if body.keys() == {first} or not (body or self._required):
            return body
        if first in body:
            raise Unfit(
                f'{self._name} takes only "{first}", and the object has other keys too. Leave those out, or have the '
                f"function take the whole object, as `{first}: dict`."
            )
        return {first: body}

    def _checked(self, name: str, value: object) -> object:
        """A hint that JSON has no type for is not checked."""
        choices = _choices(self._hints[name])
        if type(value) in choices or (type(value) is int and float in choices):
            return value
        if value is None and self._named[name].default is None:
            return None
        if isinstance(value, float) and value.is_integer() and int in choices:
            return int(value)
        if isinstance(value, dict) and (record := next(filter(_is_record, choices), None)):
            try:
                return record(**value) if dataclasses.is_dataclass(record) else record.model_validate(value)  # type: ignore[operator]
            except (TypeError, ValueError) as error:
                raise Unfit(f"{name} is no valid {record.__name__}: {error}") from None
        wanted = [
            "an object" if _is_record(kind) else isinstance(kind, type) and _IN_JSON.get(kind) for kind in choices
        ]
        if all(wanted):
            raise Unfit(f"{name} must be {' or '.join(map(str, wanted))}, and is {_IN_JSON[type(value)]}.")
        return value
