"""Dotted names: as Hydra's overrides, and in a notebook's dicts."""

import pytest

from jupyter_deque.formats import notebook as notebooks
from jupyter_deque.formats.notebook_code import defaults_of
from jupyter_deque.launch.overrides import is_simple, overridden, with_overrides
from jupyter_deque.model.origin import File, Origin
from jupyter_deque.model.parameters import typed
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.values import for_notebook
from jupyter_deque.submit.gather import gather
from jupyter_deque.submit.shell import Shell
from tests.support.notebooks import notebook

HYDRA = File(path="/t.py", text="import hydra\n@hydra.main(config_name='c')\ndef main(cfg): ...")
ORIGIN = Origin(folder="/", python="python", file=HYDRA)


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
    assert overridden(Spec.parse(spec), ORIGIN.but(file=file)) == names


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (["python", "app.py"], ["lr", "n"]),
        ("uv run 'app.py' n={n}", ["lr"]),
        ("python -m pkg.app", ["lr", "n"]),
        ("python -m pkg", ["lr", "n"]),
        ("python app.py|tee log", ["lr", "n"]),
        (["sh", "-c", "python app.py"], ["lr", "n"]),
        ("python app.py lr={lr} | tee log", []),
        ("python plain.py", []),
        ("python missing.py", []),
    ],
)
def test_a_command_that_names_a_hydra_script_gets_overrides(tmp_path, command, names):
    (tmp_path / "src/pkg").mkdir(parents=True)
    (tmp_path / "plain.py").write_text("print(1)")
    for name in ("app.py", "src/pkg/app.py", "src/pkg/__main__.py"):
        (tmp_path / name).write_text(HYDRA.text)
    spec = {"command": command, "parameters": {"lr": 1, "n": 2}}
    assert overridden(Spec.parse(spec), Origin.model_validate(gather(spec, Shell(str(tmp_path))))) == names


@pytest.mark.parametrize("line", ["a | b", "a && b", "a; b", "a > f", "a # b", "a\nb", "a &", "(a)", "bash -lc 'a'"])
def test_lines_that_are_not_simple(line):
    assert not is_simple(line)


@pytest.mark.parametrize("line", ["X=1 a\n", "a 'b|c' \"d;\"", "a b#c", "a \\\n b", "a n=$(nproc)", "a.sh -c b"])
def test_lines_that_are_simple(line):
    assert is_simple(line)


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
    assert with_overrides(args.split(), spec, ORIGIN) == given.split()


@pytest.mark.parametrize(
    "value", [None, True, 3, 1e-05, "adam", "a b, c", "x=1", "it's", "a b\\", "", [1, "2", None], {"a": {"b": "c d"}}]
)
def test_hydra_reads_each_value_back(value):
    parser = pytest.importorskip("hydra.core.override_parser.overrides_parser").OverridesParser.create()
    [override] = with_overrides([], Spec.parse({"parameters": {"a.b": value}}), ORIGIN)
    assert parser.parse_override(override).value() == value


def test_a_dotted_name_sets_an_entry_of_a_notebooks_dict():
    content = notebooks.read_notebook(notebook(("m = {'n': 1, 'opt': dict(tag='a', lr=1)}", "parameters")), "a.ipynb")
    parameters = for_notebook({"m.n": typed("007"), "m.opt.tag": typed("007")}, defaults_of(content))
    names = {}
    for cell in notebooks.with_parameters(content, parameters)["cells"]:
        exec(cell["source"], names)
    assert names["m"] == {"n": 7, "opt": {"tag": "007", "lr": 1}}
