"""Dotted names: as Hydra's overrides, and in a notebook's dicts."""

import pytest

from jupyter_deque.formats import notebook as notebooks
from jupyter_deque.formats.notebook_code import defaults_of
from jupyter_deque.launch.overrides import overridden, with_overrides
from jupyter_deque.model.origin import File
from jupyter_deque.model.parameters import typed
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.values import for_notebook
from tests.support.notebooks import notebook

HYDRA = File(path="/t.py", text="import hydra\n@hydra.main(config_name='c')\ndef main(cfg): ...")


@pytest.mark.parametrize(
    ("spec", "file", "names"),
    [
        ({"parameters": {"lr": 1, "a.b": 2, "+c": 3}}, HYDRA, ["lr", "a.b", "+c"]),
        ({"parameters": {"lr": 1, "a.b": 2}, "args": ["x={a.b}"]}, HYDRA, ["lr"]),
        ({"parameters": {"a.b": 2}}, File(path="/t.py", text="# not @hydra.main()"), []),
        ({"parameters": {"lr": 1, "a.b": 2}, "command": ["uv", "run", "t.py"]}, None, ["lr", "a.b"]),
        ({"parameters": {"lr": 1}, "command": "python t.py"}, None, []),
        ({"parameters": {"lr": 1, "a.b": 2}, "command": "python t.py --lr {lr}"}, None, []),
    ],
)
def test_which_parameters_are_overrides(spec, file, names):
    assert overridden(Spec.parse(spec), file) == names


@pytest.mark.parametrize(
    ("command", "args", "given"),
    [
        (None, "--config-name c", "--config-name c a.b=2"),
        (None, "x=1 --config-name=c", "x=1 a.b=2 --config-name=c"),
        (["env"], "env X=1 python t.py --config-name c", "env X=1 python t.py --config-name c a.b=2"),
    ],
)
def test_overrides_stand_in_one_row(command, args, given):
    spec = Spec.parse({"parameters": {"a.b": 2}, "command": command})
    assert with_overrides(args.split(), spec, HYDRA) == given.split()


@pytest.mark.parametrize(
    "value", [None, True, 3, 1e-05, "adam", "a b, c", "x=1", "it's", "a b\\", "", [1, "2", None], {"a": {"b": "c d"}}]
)
def test_hydra_reads_each_value_back(value):
    parser = pytest.importorskip("hydra.core.override_parser.overrides_parser").OverridesParser.create()
    [override] = with_overrides([], Spec.parse({"parameters": {"a.b": value}}), HYDRA)
    assert parser.parse_override(override).value() == value


def test_a_dotted_name_sets_an_entry_of_a_notebooks_dict():
    content = notebooks.read_notebook(notebook(("m = {'n': 1, 'opt': dict(tag='a', lr=1)}", "parameters")), "a.ipynb")
    parameters = for_notebook({"m.n": typed("007"), "m.opt.tag": typed("007")}, defaults_of(content))
    names = {}
    for cell in notebooks.with_parameters(content, parameters)["cells"]:
        exec(cell["source"], names)
    assert names["m"] == {"n": 7, "opt": {"tag": "007", "lr": 1}}
