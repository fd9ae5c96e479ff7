"""The one rule by which typed text becomes a notebook's value."""

import json
from math import inf

import pytest

from jupyter_deque.client.options import spec_of
from jupyter_deque.formats import notebook as notebooks
from jupyter_deque.formats.notebook_code import parameters_of, why_unused
from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.formats.yaml_file import write_yaml
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.sweep import points
from jupyter_deque.model.values import for_command, for_notebook
from tests.support.notebooks import notebook


def received(parameters, cell):
    """What `x` is once the parameters are in place. They pass through JSON, and through a rerun."""
    content = notebooks.read_notebook(notebook((cell, "parameters")), "a.ipynb")
    for _ in range(2):
        parameters = for_notebook(json.loads(json.dumps(parameters, allow_nan=False)), parameters_of(content))
    names = {}
    exec(notebooks.with_parameters(content, parameters)["cells"][1]["source"], names)
    return names["x"]


def typed(text):
    return spec_of({"parameter": f"x={text}"})["parameters"]


@pytest.mark.parametrize(
    ("default", "text", "value"),
    [
        ("(1, 2)", "(5, 6)", (5, 6)),
        ("None", "(5, 6)", (5, 6)),
        ("1, 2", "[5, 6]", (5, 6)),
        ("[1]", "64,32", [64, 32]),
        ("[1]", "[False, None]", [False, None]),
        ("[]", "[false, null, 'a', (1,)]", [False, None, "a", (1,)]),
        ("{}", "{'a': False}", {"a": False}),
        ("{}", '{"a": "it\'s"}', {"a": "it's"}),
        ("{}", "{0: 1.5, 1: -2}", {0: 1.5, 1: -2}),
        ("None", "{3}", {3}),
        ("True", "false", False),
        ("True", "No", False),
        ("False", "1", True),
        ("False", "'maybe'", "maybe"),
        ("None", "false", False),
        ("1", "007", 7),
        ("1", "1e3", 1000),
        ("1", "0.5", 0.5),
        ("1", "'auto'", "auto"),
        ("1", "None", None),
        ("[1]", "64", [64]),
        ("[1]", "(5, 6)", [5, 6]),
        ("[1]", "[1],[2]", [[1], [2]]),
        ("[1]", "'a,b'", "a,b"),
        ("['a']", "'a','b'", ["a", "b"]),
        ("[1]", "None", None),
        ("(1, 2)", "5,", (5,)),
        ("{1}", "2,3", {2, 3}),
        ("0.1", "1e-3", 0.001),
        ("0.1", "-inf", -inf),
        ("float('inf')", "float('inf')", inf),
        ("'a'", "007", "007"),
        ("'a'", "1.10", "1.10"),
        ("f'{1}'", "true", "true"),
        ("'a'", "[a-z]", "[a-z]"),
        ("'a'", "'None'", "None"),
        ("'a'", "None", None),
        ("None", "none", "none"),
        ("None", "a,b", "a,b"),
        ("None", "1,2", "1,2"),
        ("None", "nan", "nan"),
        ("None", "2024-01-02", "2024-01-02"),
        ("None", "'a' # b", "'a' # b"),
        ("None", "__import__('os').getpid()", "__import__('os').getpid()"),
        ("None", "", ""),
    ],
)
def test_text_is_read_by_its_defaults_type(default, text, value):
    assert repr(received(typed(text), f"x = {default}")) == repr(value)


@pytest.mark.parametrize("cell", ["n, x = 1, 'a'", "x: str = 'a'", "%time 1\nif 1:\n    !ls\nx = 'a'"])
def test_a_default_is_found_however_it_is_assigned(cell):
    assert received(typed("007"), cell) == "007"


@pytest.mark.parametrize(
    ("default", "text", "says"),
    [
        ("True", "flase", "True or False"),
        ("0.1", "0,5", "a number"),
        ("10", "10k", "a number"),
        ("0.1", "O.01", "a number.*quotes.*--parameters"),
        ("3", "ten", "a number"),
        ("3", "true", "a number"),
        ("3", "[3]", "a number"),
        ("True", "2", "True or False"),
        ("(1, 2)", "5", "a tuple"),
        ("[1]", "{'a': 1}", "a list"),
        ("[1]", "", "a list"),
        ("{1}", "[[1]]", "a set"),
        ("{'a': 1}", "[1]", "a dict"),
        ("[1]", "[64, 32", "a list"),
        ("['a']", "[adam, sgd]", "a list"),
        ("{}", "{'a': open('f')}", "a dict"),
        ("None", "[" * 40 + "]" * 40, "nests deeper"),
    ],
)
def test_text_that_cannot_be_what_the_default_is_is_refused(default, text, says):
    with pytest.raises(DequeError, match=says):
        received(typed(text), f"x = {default}")


@pytest.mark.parametrize("value", ["007", "false", 7, [5, 6], (5, 6), {0: 1.0}, {"a": (1,)}, inf, "(5, 6)"])
@pytest.mark.parametrize("default", ["None", "1", "'a'", "[1]", "{}"])
def test_a_value_from_python_arrives_as_it_is(value, default):
    assert repr(received(spec_of({"parameters": {"x": value}})["parameters"], f"x = {default}")) == repr(value)


@pytest.mark.parametrize(
    ("default", "text", "value"),
    [
        ("True", "no", False),
        ("(1,)", "(5, 6)", (5, 6)),
        ("(1,)", "[5, 6]", (5, 6)),
        ("'a'", "1.10", "1.10"),
        ("'a'", "no", "no"),
        ("1", "None", None),
        ("1", "'None'", "None"),
    ],
)
def test_a_job_files_bare_words_follow_the_rule_also_once_exported(default, text, value):
    spec = read_spec_file(Spec, f"parameters:\n  x: {text}", "a.yaml")[0]
    assert read_spec_file(Spec, write_yaml(spec.given()), "a.yaml")[0] == spec
    assert repr(received(spec.parameters, f"x = {default}")) == repr(value)


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("[64,32],[128]", [[64, 32], [128]]),
        ("(1, 2), {'a': 1, 'b': ']'}", [(1, 2), {"a": 1, "b": "]"}]),
        ("'a,b',\"c,d\",it's,ok", ["a,b", "c,d", "it's", "ok"]),
        ("true,None,1e-3", [True, None, 0.001]),
    ],
)
def test_a_sweep_splits_only_between_values(axis, values):
    assert [received(point, "x = None") for point in points({"x": axis}, None, 0)] == values


def test_a_command_gets_each_value_as_it_was_typed():
    swept = points({"x": "[64,32], 1e-3,007,true,'a,b'"}, None, 0)
    assert [str(for_command(point)["x"]) for point in swept] == ["[64,32]", "1e-3", "007", "true", "a,b"]


@pytest.mark.parametrize("axis", ["[64,32],[128", "'a,b"])
def test_a_sweep_with_an_open_bracket_or_quote_is_refused(axis):
    with pytest.raises(Invalid, match="is not closed"):
        points({"x": axis}, None, 0)


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ([("lr = 1", "parameters"), "fit(lr)"], None),
        ([("lr = 1", "parameters"), "lr = lr * 2"], None),
        ([("lr = 1", "parameters"), "if quick:\n    lr = 2"], None),
        (["!python train.py --lr {lr}"], None),
        (["%%time\nfit(lr)"], None),
        (["fit(globals().get('lr', 1))"], None),
        ([("rate = 1", "parameters"), "fit(lr=rate)  # lr"], "does not use"),
        (["fit(lr)", ("rate = 1", "parameters")], "does not use"),
        (["lr = 0.1", "fit(lr)"], "sets lr itself"),
        ([("lr = 1", "parameters"), "%matplotlib inline\nlr = 0.1\nfit(lr)"], "sets lr itself"),
    ],
)
def test_a_notebook_uses_a_parameter_unless_it_ignores_or_replaces_it(cells, problem):
    found = why_unused(notebooks.read_notebook(notebook(*cells), "a.ipynb"), "lr")
    assert problem in found if problem else found is None
