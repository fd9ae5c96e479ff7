"""Which files a submission stores."""

import os
import subprocess
import time

import pytest

from jupyter_deque.client import code_upload
from jupyter_deque.client.freezing import freeze, likely_start, question_for
from jupyter_deque.content import matching
from jupyter_deque.content.references import reached_by
from jupyter_deque.content.store import encode_tree
from jupyter_deque.submit import source_search
from jupyter_deque.submit.shell import Shell
from tests.support import need, wait_for


class Controller:
    """Has every file, and notes each tree that it is sent."""

    def __init__(self, folder):
        self.folder, self.home, self.trees = folder, str(folder / "deque"), []

    def request(self, *_, key):
        return {"missing": []}

    def send_tree(self, _, route, tree):
        self.trees.append(tree)
        return encode_tree(tree)[0], set()

    def write(self, files):
        for name, text in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(text[1:]) if text.startswith(">") else path.write_text(text, errors="surrogateescape")

    def commit(self):
        git = [need("git"), "-C", self.folder / "p", "-c", "user.name=t", "-c", "user.email=t@example.org"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
            subprocess.run([*git, *words], check=True)

    def freeze(self, folder="p", command="true", **variables):
        variables = {"PATH": os.environ["PATH"], "HOME": str(self.folder / "home")} | variables
        shell = Shell(str(self.folder / folder), str(self.folder / "venv/bin/python"), variables)
        return freeze(self, likely_start({"command": command}, shell), {"command": command}, shell)

    def files(self, *words, **variables):
        roots = self.freeze(*words, **variables)["code"]["roots"]
        names = [name.partition("/") for name, entry in self.trees[-1].items() if entry.digest]
        return sorted(os.path.relpath(f"{roots[int(number)]}/{name}", self.folder) for number, _, name in names)


@pytest.fixture
def controller(tmp_path, monkeypatch):
    made = Controller(tmp_path)
    monkeypatch.setattr(code_upload, "send_tree", made.send_tree)
    return made


SITE = "venv/lib/python3.11/site-packages"
LARGE = "#" * (2**20 + 1)


@pytest.mark.parametrize(
    ("files", "stored"),
    [
        pytest.param({"p/a.py": "", "p/c/a.YAML": "", "p/a.csv": "", "p/a.json": ""}, "p/a.py p/c/a.YAML", id="suffix"),
        pytest.param({"p/a.yaml": LARGE, "p/a.ipynb": LARGE, "p/a.py": LARGE}, "p/a.py", id="size"),
        pytest.param(
            {"p/env/pyvenv.cfg": "", "p/env/a.py": "", "p/.x/a.py": "", "p/wandb/a.yaml": ""}, "", id="others'"
        ),
        pytest.param({"p/.gitignore": "out/\n*.toml", "p/out/a.py": "", "p/a.toml": ""}, "p/a.toml", id="gitignore"),
        pytest.param({"p/.gitignore": "#\udce9\n\\\n!\nout", "p/out/a.py": "", "p/a.py": ""}, "p/a.py", id="odd lines"),
        pytest.param({"p/.dequeignore": "out/\n*.toml", "p/out/a.py": "", "p/a.toml": ""}, "", id="dequeignore"),
        pytest.param({"p/a.py": ">../q/b.py", "q/b.py": "", "p/gone.py": ">x"}, "p/a.py", id="linked file"),
        pytest.param(
            {"p/q": ">../q", "q/__init__.py": "", "p/r": ">../r", "r/a.py": ""}, "q/__init__.py", id="package"
        ),
        pytest.param({"p/a": "", f"{SITE}/q.pth": "TOP/q\nimport x", "q/a.py": ""}, "q/a.py", id="pth"),
        pytest.param(
            {
                "p/a": "",
                "q r/a.py": "",
                f"{SITE}/q-1.dist-info/direct_url.json": '{"url": "file://TOP/q%20r", "dir_info": {"editable": true}}',
            },
            "q r/a.py",
            id="editable",
        ),
    ],
)
def test_what_is_source(controller, tmp_path, files, stored):
    controller.write({name: text.replace("TOP", str(tmp_path)) for name, text in files.items()})
    assert " ".join(controller.files()) == stored


def test_a_repository_is_the_project_and_says_which_json_counts(controller):
    controller.write({"p/sub/a.json": "", "p/.config/b.toml": "", "p/.gitignore": "*.yaml", "p/keys.yaml": ""})
    controller.commit()
    controller.write({"p/results.json": ""})
    assert controller.files("p/sub") == ["p/.config/b.toml", "p/keys.yaml", "p/sub/a.json"]
    assert [name for name, entry in controller.trees[-1].items() if not entry.mode & 0o077] == ["0/keys.yaml"]


@pytest.mark.parametrize(
    ("files", "dirty"), [({}, False), ({"p/out.csv": ""}, False), ({"p/new.py": ""}, True), ({"p/a.txt": "2"}, True)]
)
def test_dirty(controller, files, dirty):
    controller.write({"p/a.txt": "1"})
    assert controller.freeze()["dirty"] is None
    controller.commit()
    controller.write(files)
    assert controller.freeze()["dirty"] is dirty


def test_what_the_command_names_counts_wherever_it_lies(controller):
    names = ["conf/a.yaml", "extra/a.py", "p/out/b.yaml", "tools/helper.py", "tools/run.py"]
    controller.write(dict.fromkeys([*names, "conf/other.yaml"], "") | {"p/.gitignore": "out"})
    command = "python ../tools/run.py --config=../conf/a.yaml out/b.yaml"
    assert controller.files("p", command, PYTHONPATH="../extra") == names


def test_json_counts_where_the_command_says_that_it_is_settings(controller):
    controller.write(dict.fromkeys(["p/a.json", "p/data.json", "p/ds_config.json", "p/b.gin"], ""))
    command = "python t.py --config=a.json --data data.json ds_config.json"
    assert controller.files("p", command) == ["p/a.json", "p/b.gin", "p/ds_config.json"]


def test_a_vast_home_is_searched_nearby_and_the_rest_is_named(controller, monkeypatch):
    monkeypatch.setattr(source_search, "MAX_ENTRIES", 100)
    controller.write({f"home/data/{folder}/{file}.png": "" for folder in range(60) for file in range(5)})
    controller.write(
        dict.fromkeys(["home/t.py", "home/z/a/b/c.py", "home/.keys.yaml", "home/other/.git/x", "home/other/a.py"], "")
    )
    assert controller.files("home") == ["home/t.py", "home/z/a/b/c.py"]
    assert controller.freeze("home")["code"]["note"].startswith("2 source files in ")


@pytest.mark.parametrize(
    ("files", "searches"),
    [({}, 1), ({"p/model.pt": ""}, 1), ({"p/a.py": "2"}, 2), ({"p/b.py": ""}, 2), ({"p/new/a.py": ""}, 2)],
)
def test_it_searches_again_only_after_a_change_to_the_source(controller, monkeypatch, files, searches):
    controller.write({"p/a.py": "1"})
    with monkeypatch.context() as later:
        later.setattr(time, "time_ns", lambda: 2**62)
        controller.freeze()
    stamp = os.stat(controller.folder / "p").st_ctime_ns, os.stat(controller.folder / "p/a.py").st_ctime_ns
    wait_for(
        lambda: (controller.folder / "tick").touch() or (controller.folder / "tick").stat().st_ctime_ns > max(stamp),
        "a tick",
    )
    controller.write(files)
    controller.freeze()
    assert len(controller.trees) == searches


PROJECT = {
    "p/prepare.py": '"""Run train.py next."""\nimport shared\nrows = {"train": open("train.csv")}',
    "p/train.py": 'from pkg.nets import Net\n@main(config_name="settings")\ndef main(): ...',
    "p/by_name.py": 'import importlib, sys\nimportlib.import_module(f"pkg.{sys.argv[1]}")',
    "p/shared.py": "",
    "p/losses.py": "class Focal: ...",
    "p/settings.yaml": "split: prepare\n_target_: losses.Focal",
    "p/pkg/__init__.py": "",
    "p/pkg/nets.py": "from . import layers",
    "p/pkg/layers.py": "",
    "library/data/loaders.py": "",
    "p/run.sh": "# not train.py\npython prepare.py",
    "p/Makefile": "all:\n\tsh run.sh",
    "p/pyproject.toml": '[project.scripts]\ntool = "pkg.nets:main"',
    "p/look.ipynb": '{"cells": [{"cell_type": "code", "source": ["%time x\\n", "import shared"]}]}',
}
PACKAGE = "pkg/__init__.py pkg/layers.py pkg/nets.py"


@pytest.mark.parametrize(
    ("command", "used"),
    [
        ("seq 100", ""),
        ("ls library data", ""),
        ("ls pkg", PACKAGE),
        ("python prepare.py", "prepare.py shared.py"),
        ("python train.py", f"losses.py {PACKAGE} settings.yaml train.py"),
        ("python by_name.py x", f"by_name.py {PACKAGE}"),
        ("python -m pkg.nets", PACKAGE),
        ("tool --quick", PACKAGE),
        ("make", "Makefile prepare.py run.sh shared.py"),
        ("papermill look.ipynb", "look.ipynb shared.py"),
    ],
)
def test_which_source_a_command_uses(controller, command, used):
    controller.write(PROJECT)
    top, source = str(controller.folder / "p"), [str(controller.folder / name) for name in PROJECT]
    found = reached_by({"command": command}, "", top, source, {}).files
    assert sorted(os.path.relpath(path, top) for path in found) == used.split()


@pytest.mark.parametrize(
    ("code", "held", "listed"),
    [
        pytest.param('load("a.sav"), open("scaler.json")', "a.sav scaler.json", "", id="whatever its suffix"),
        pytest.param('load("out/b.pt")', "out/b.pt", "", id="though git ignores it"),
        pytest.param('Path("out") / name', "out/b.pt", "out/*", id="by its folder"),
        pytest.param('glob("o*/*.pt")', "out/b.pt", "o* out/*.pt", id="by a pattern"),
        pytest.param('load(f"{name}.sav")', "a.sav", "*.sav", id="by its ending"),
        pytest.param('load("./big")', "big/w.bin", "big/*", id="too large, and so only checked"),
        pytest.param('"live.pkl", "/", ".", "*", "/proc/meminfo"', "", "", id="dequeignore, and the system's"),
        pytest.param(
            '"//proc/self/cgroup", "/proc/self/cwd", "/var/lib/dpkg", "status"',
            "",
            "",
            id="the system's, however written",
        ),
        pytest.param('"app.log", "app.db", "said.txt"', "", "", id="what it writes"),
        pytest.param('open("a.sav", "a"), Path("scaler.json").open(mode="ab")', "", "", id="what it appends to"),
        pytest.param('Path("empty").iterdir(), glob("*.xls"), f"{name}.csv"', "", "*.xls empty/*", id="empty"),
        pytest.param('run("select count(*) from t")', "", "", id="SQL"),
        pytest.param('"__pycache__", "node_modules/x", "home", "cache"', "", "", id="software"),
    ],
)
def test_which_files_a_service_holds(controller, monkeypatch, code, held, listed):
    monkeypatch.setattr(source_search, "MAX_HELD_BYTES", 5)
    files = {"app.py": code, ".gitignore": "out", ".dequeignore": "live.pkl", "app.db": "SQLite format 3"}
    files |= dict.fromkeys(["a.sav", "live.pkl", "scaler.json", "out/b.pt", "app.log", "said.txt"], "x")
    files |= dict.fromkeys(
        ["empty/.gitkeep", "__pycache__/app.pyc", "node_modules/x/y.txt", "home/deque.sqlite", "home/cache"], "x"
    )
    controller.write({f"p/{name}": text for name, text in (files | {"big/w.bin": "x" * 6}).items()})
    shell = Shell(str(controller.folder / "p"), "/python", {})
    spec = {"kind": "service", "command": "python app.py >> said.txt"}
    found = freeze(controller, likely_start(spec, shell), spec, shell)["code"]
    private = sorted(name[2:] for name, entry in controller.trees[-1].items() if entry.digest and entry.mode == 0o600)
    assert private == [name for name in held.split() if name != "big/w.bin"]
    for paths, expected in ((found["held"], held), (found["listings"], listed)):
        assert sorted(os.path.relpath(path, shell.folder) for path in paths) == expected.split()


def used_by_step(shell, spec):
    return code_upload.StepFiles(shell).of(question_for(likely_start(spec, shell), spec, shell), spec)


MANY = [f"data/{number}.csv" for number in range(301)]


@pytest.mark.parametrize(
    ("code", "files"),
    [
        pytest.param('load("data")', MANY, id="a large folder"),
        pytest.param('glob("data/*.csv")', MANY, id="a pattern"),
        pytest.param('glob("**/*.csv")', MANY, id="a pattern at any depth"),
        pytest.param(repr(MANY), sorted(MANY), id="many names"),
        pytest.param('load("data")', [f"data/{a}/{b}.csv" for a in "ab" for b in range(200)], id="many small folders"),
        pytest.param('load("data")', ["data/a/b/c/d/e.csv"], id="a deep folder"),
    ],
)
def test_a_step_notices_a_change_among_any_number_of_files(controller, code, files):
    controller.write({"p/step.py": code} | {f"p/{name}": "1" for name in files})
    shell, spec = Shell(str(controller.folder / "p"), "/python", {}), {"file": "step.py"}
    before = used_by_step(shell, spec)
    controller.write({"p/notes.md": ""})
    assert used_by_step(shell, spec) == before
    controller.write({f"p/{files[-1]}": "22"})
    assert used_by_step(shell, spec) != before


def test_a_folder_that_is_too_large_to_check_counts_as_changed(controller, monkeypatch):
    monkeypatch.setattr(matching, "MAX_FILES", 100)
    controller.write({"p/step.py": 'load("data")'} | {f"p/{name}": "1" for name in MANY})
    shell, spec = Shell(str(controller.folder / "p"), "/python", {}), {"file": "step.py"}
    assert used_by_step(shell, spec) != used_by_step(shell, spec)


@pytest.mark.parametrize(
    ("code", "may_write"),
    [
        ('json.load(open("p.json"))', False),
        ('P = Path(__file__).parent / "p.json"\nP.read_text()', False),
        ('pd.read_json(os.path.join(top, "p.json"))', False),
        ('open("p.json", "w")', True),
        ('P = "p.json"\nopen(P)\nsave(P)', True),
    ],
)
def test_whether_a_step_may_have_written_a_file(controller, code, may_write):
    controller.write({"p/step.py": code, "p/p.json": "1", "p/other.json": "1"})
    shell, spec = Shell(str(controller.folder / "p"), "/python", {}), {"file": "step.py"}
    used = used_by_step(shell, spec)
    assert {name: file["may_write"] for name, file in used.items()} == {"p.json": may_write, "step.py": False}


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("PYTHONPATH=src:../ext python t.py", ""),
        (["env", "PYTHONPATH=../ext", "python", "t.py"], ""),
        ('export PYTHONPATH="$PWD/../ext:$PYTHONPATH"; python t.py', ""),
        ("cd src && PYTHONPATH=../../ext python ../t.py", ""),
        ("sh run.sh", "export PYTHONPATH=$(dirname $0)/../ext${PYTHONPATH:+:$PYTHONPATH}"),
        ("sh run.sh", ". src/env.sh"),
        ("python adds.py", ""),
        ("python src/adds.py", ""),
    ],
)
def test_a_folder_that_the_job_puts_on_its_path_is_stored(controller, command, script):
    files = {"p/run.sh": script, "p/src/env.sh": "PYTHONPATH=../ext", "p/adds.py": 'sys.path.insert(0, "../ext")'}
    files["p/src/adds.py"] = 'sys.path.append(str(Path(__file__).parents[2] / "ext"))'
    controller.write(files | {"p/t.py": "", "ext/c.py": ""})
    shell, spec = Shell(str(controller.folder / "p"), "/python", {}), {"command": command}
    freeze(controller, likely_start(spec, shell), spec, shell)
    assert "1/c.py" in controller.trees[-1]


def test_a_service_counts_the_files_that_it_has_no_room_for(controller):
    files = {f"p/data/{a}/{b}/{c}": "" for a in range(20) for b in range(20) for c in range(3)}
    controller.write(files | {"p/app.py": 'load("data")'})
    shell, spec = Shell(str(controller.folder / "p"), "/python", {}), {"kind": "service", "file": "app.py"}
    found = freeze(controller, likely_start(spec, shell), spec, shell)["code"]
    assert found["counted"] == [(f"{shell.folder}/data", "*", 1200 - len(found["held"]))]


def test_but_not_those_of_a_library_that_is_installed_in_place(controller):
    files = {f"lib/docs/{number}.md": "" for number in range(400)}
    files |= {"lib/mine.py": 'load("docs")', "p/app.py": "import mine"}
    controller.write(files | {"venv/lib/python3.11/site-packages/mine.pth": str(controller.folder / "lib")})
    shell = Shell(str(controller.folder / "p"), str(controller.folder / "venv/bin/python"), {})
    spec = {"kind": "service", "file": "app.py"}
    found = freeze(controller, likely_start(spec, shell), spec, shell)["code"]
    assert (str(controller.folder / "lib") in found["roots"], found["counted"]) == (True, [])
