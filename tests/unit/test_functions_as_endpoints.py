"""How a request's JSON becomes a function's arguments, and what it returns becomes JSON."""

import collections
import dataclasses
import datetime
import json
from typing import Optional, TypedDict

import numpy
import pandas
import pydantic
import pytest

from jupyter_deque.payload.apps.arguments import NO_BODY, Signature, Unfit
from jupyter_deque.payload.apps.results import as_json


@dataclasses.dataclass
class Point:
    x: float
    y: float = 0


class Query(pydantic.BaseModel):
    text: str


class Row(TypedDict):
    row: int


def one(text): ...
def several(text, top=3): ...
def pair(a, b): ...
def nothing(): ...
def optional(seed=0): ...
def any_keys(text, **more): ...
def like_a_module(*args, **keywords): ...
def positional(a, b=2, /, *, c=3): ...
def whole(data: dict): ...
def typed_whole(row: Row): ...
def hinted(text: "str", top: int = 3, scale: float | None = 1, tags: Optional[list[str]] = None): ...  # noqa: UP045
def hinted_one(text: str): ...
def unresolved(image: "Image"): ...  # noqa: F821
def of_a_point(point: Point): ...
def of_a_query(query: Query): ...


@pytest.mark.parametrize(
    ("function", "body", "args", "keywords"),
    [
        (one, "hi", [], {"text": "hi"}),
        (one, None, [], {"text": None}),
        (one, {"text": "hi"}, [], {"text": "hi"}),
        (one, {"a": 1}, [], {"text": {"a": 1}}),
        (several, {"text": "hi", "top": 1}, [], {"text": "hi", "top": 1}),
        (several, ["hi", 1], [], {"text": ["hi", 1]}),
        (nothing, NO_BODY, [], {}),
        (nothing, {}, [], {}),
        (optional, {}, [], {}),
        (optional, 4, [], {"seed": 4}),
        (any_keys, {"text": "hi", "top": 1}, [], {"text": "hi", "top": 1}),
        (like_a_module, [1], [[1]], {}),
        (like_a_module, {"x": 1}, [], {"x": 1}),
        (positional, {"a": 1, "c": 4}, [1, 2], {"c": 4}),
        (whole, {"data": 1}, [], {"data": {"data": 1}}),
        (typed_whole, {"row": 1}, [], {"row": {"row": 1}}),
        (hinted, {"text": "", "scale": 2, "tags": None}, [], {"text": "", "scale": 2, "tags": None}),
        (unresolved, [1], [], {"image": [1]}),
        (of_a_point, {"x": 1}, [], {"point": Point(1)}),
        (of_a_query, {"text": "hi"}, [], {"query": Query(text="hi")}),
    ],
)
def test_what_a_function_gets(function, body, args, keywords):
    assert Signature(function, "f").arguments_for(body) == (args, keywords)


@pytest.mark.parametrize(
    ("function", "body", "words"),
    [
        (one, NO_BODY, "f needs text"),
        (one, {"text": "hi", "top": 1}, "`text: dict`"),
        (several, {"txt": "hi"}, 'no parameter "txt". It takes: text, top'),
        (pair, [1, 2], "can't take an array alone. Send a JSON object with a, b"),
        (pair, {"a": 1}, "f needs b"),
        (nothing, 1, "can't take an integer"),
        (hinted_one, {"txt": "hi"}, "text must be a string, and is an object"),
        (hinted, {"text": 1}, "text must be a string"),
        (hinted, {"text": "", "top": "3"}, "top must be an integer, and is a string"),
        (hinted, {"text": "", "top": True}, "top must be an integer"),
        (hinted, {"text": "", "tags": "a"}, "tags must be an array or null"),
        (whole, [1], "data must be an object"),
        (of_a_point, {"z": 1}, "point is no valid Point"),
        (of_a_query, {"text": 1}, "query is no valid Query"),
    ],
)
def test_a_body_that_does_not_fit_is_refused(function, body, words):
    with pytest.raises(Unfit, match=words):
        Signature(function, "f").arguments_for(body)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"a": float("nan"), "b": [float("inf"), 1.5]}, {"a": None, "b": [None, 1.5]}),
        (numpy.array([[1, numpy.nan]], dtype="float32"), [[1, None]]),
        ({numpy.int64(1): numpy.bool_(True), None: numpy.float16(0.5)}, {"1": True, "null": 0.5}),
        (numpy.array(["2027-01-02T03:04:05"], dtype="datetime64[ns]"), ["2027-01-02T03:04:05"]),
        (pandas.DataFrame({"a": [1, 2], "b": [0.5, None]}), [{"a": 1, "b": 0.5}, {"a": 2, "b": None}]),
        (pandas.DataFrame({"n": [1]}, index=pandas.Index(["x"], name="key")), [{"key": "x", "n": 1}]),
        (pandas.DataFrame({"key": ["x"], "n": [1]}).set_index("key", drop=False), [{"key": "x", "n": 1}]),
        (pandas.cut(pandas.Series([1, 2]), [0, 5]).value_counts(), {"(0, 5]": 2}),
        (pandas.cut([1], [0, 5]), ["(0, 5]"]),
        (pandas.Period("2027-01"), "2027-01"),
        (pandas.Series([1, None], dtype="Int64"), [1, None]),
        (pandas.Series({"cat": 0.75}), {"cat": 0.75}),
        ([pandas.NaT, pandas.Timestamp("2027-01-02")], [None, "2027-01-02T00:00:00"]),
        (datetime.date(2027, 1, 2), "2027-01-02"),
        (Point(numpy.float32(1), float("nan")), {"x": 1, "y": None}),
        (Query(text="é"), {"text": "é"}),
        (collections.UserDict(a={1}), {"a": [1]}),
    ],
)
def test_what_it_returns_is_valid_json(value, expected):
    assert json.loads(as_json(value), parse_constant=pytest.fail) == expected


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b"x", "base64"),
        ([object()], "object"),
        (pandas.Series([1, 2], ["a", "a"]), "twice"),
        ({numpy.int64(1): 2, "1": 3}, "twice"),
        ([{1: 2, "1": 3}], "twice"),
        (pandas.DataFrame({"a": [1]}, pandas.Index([2], name="a")), "twice"),
    ],
)
def test_what_json_cannot_hold_is_an_error(value, words):
    with pytest.raises(TypeError, match=words):
        as_json(value)
