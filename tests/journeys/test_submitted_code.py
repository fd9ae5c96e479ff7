"""A job runs what was submitted, and works in its owner's folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import Deque
from tests.support.deque import BIN
from tests.support.lab import member, public_deque
from tests.support.mounts import serve
from tests.support.notebooks import executed, notebook
from tests.support.team import team

pytestmark = pytest.mark.slow
TRAIN = """
import pathlib, sys, tomllib
import extra, lab.model
rate = tomllib.load(open("conf/run.toml", "rb"))["rate"]
score = 100 + lab.model.DEPTH + extra.BONUS + rate
print(score, open("data.txt").read(), open("../beside.txt").read(), file=open("results.csv", "a"))
pathlib.Path("plots").mkdir(exist_ok=True)
pathlib.Path(f"plots/{sys.argv.pop()}.txt").write_text(str(score))
"""
# What `pip install -e` and `uv sync` need of a build backend, and no more, so that no index is asked.
BACKEND = """
import os, zipfile
def build_editable(folder, *args, **keywords):
    with zipfile.ZipFile(f"{folder}/lab-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lab.pth", os.path.abspath("src"))
        wheel.writestr("lab-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: lab\\nVersion: 1\\n")
        wheel.writestr("lab-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("lab-1.dist-info/RECORD", "")
    return "lab-1-py3-none-any.whl"
"""
PYPROJECT = """
project = {name = "lab", version = "1"}
build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
"""


@pytest.fixture(scope="module", params=["mounts", "copies"])
def controller(request, tmp_path_factory):
    instance = Deque(tmp_path_factory.mktemp(request.param))
    instance.has_mounts = request.param == "mounts"
    yield serve(instance, mounts=instance.has_mounts)
    instance.close()


@pytest.fixture
def deque(controller, tmp_path):
    (tmp_path / "project").mkdir()
    before, controller.work = controller.work, tmp_path / "project"
    yield controller
    controller.work = before


def uv_project(deque, folder):
    """A src layout, installed in its .venv by uv. Returns the variables of a shell in which that is active."""
    for name, text in {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "src/lab/model.py": "DEPTH = 10"}.items():
        deque.write(f"{folder}/{name}", text)
    deque.write(f"{folder}/src/lab/__init__.py", "")
    env = {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(deque.work.parent / "uv"), "UV_PYTHON": sys.executable}
    subprocess.run([BIN / "uv", "sync", "-q"], cwd=deque.work / folder, env=deque.env | env, check=True)
    return env | {"PATH": f"{deque.work}/{folder}/.venv/bin:{deque.env['PATH']}"}


def replace(deque, name, text):
    """As editors save."""
    deque.write(f"{name}.new", text).rename(deque.work / name)


def release(deque, *ids):
    deque("release", *ids)
    deque("wait", *ids)


def test_trials_run_the_submitted_project_and_write_in_its_folder(deque):
    env = uv_project(deque, "../library") | {"PYTHONPATH": str(deque.work.parent / "extras")}
    files = {"train.py": TRAIN, "conf/run.toml": "rate = 1", "../extras/extra.py": "BONUS = 2", "results.csv": ""}
    for name, text in (files | {"data.txt": "old", "../beside.txt": "near"}).items():
        deque.write(name, text)
    sweep = deque("submit", "--hold", "--sweep", "n=1..3", "train.py", "{n}", env=env).split()
    for name in ("train.py", "conf/run.toml", "../extras/extra.py", "../library/src/lab/model.py"):
        replace(deque, name, (deque.work / name).read_text().replace("1", "7").replace("2", "8"))
    deque.write("data.txt", "new")
    release(deque, *sweep)
    assert (deque.work / "results.csv").read_text() == "113 new near\n" * 3
    assert [(deque.work / f"plots/{n}.txt").read_text() for n in "123"] == ["113"] * 3
    assert sorted(os.listdir(deque.work)) == ["conf", "data.txt", "plots", "results.csv", "train.py"]
    as_it_is_now = [deque("run", *live, "train.py", "4", env=env) for live in ([], ["--live"])]
    assert as_it_is_now == ["", ""]  # and the jobs' bytecode has not taken the place of the user's
    assert (deque.work / "plots/4.txt").read_text() == "785"


def test_any_program_gets_the_submitted_source_even_if_it_was_deleted(deque):
    deque.write("tools/run.sh", "cat a.yaml tools/b.sql late.yaml; echo made >made.txt; ln -s $PWD/made.txt to")
    deque.write("a.yaml", "a ")
    deque.write("tools/b.sql", "b ")
    kept, gone = (deque.submit("--hold", "--", "sh", "tools/run.sh") for _ in range(2))
    deque.write("late.yaml", "late")
    deque.write("a.yaml", "edited")
    release(deque, kept)
    assert "\na b late" in deque.log(kept)
    (deque.work / "to").unlink()
    (deque.work / "a.yaml").unlink()
    release(deque, gone)
    assert "\na b late" in deque.log(gone)
    assert sorted(os.listdir(deque.work)) == ["late.yaml", "made.txt", "to", "tools"]
    assert os.readlink(deque.work / "to") == str(deque.work / "made.txt")
    assert os.listdir(deque.job(gone)["output"]) == []


def test_a_file_that_the_job_and_its_owner_both_wrote_is_kept_twice(deque):
    deque.write("best.yaml", "submitted")
    deque.write("log.txt", "old")
    job = deque.submit("--hold", "--", "echo job >best.yaml; echo new >log.new; mv log.new log.txt")
    deque.write("best.yaml", "owner\n")
    release(deque, job)
    assert sorted(path.read_text() for path in deque.work.glob("*.*")) == ["job\n", "new\n", "owner\n"]
    assert "The older of each is kept as: best." in deque.log(job)


def test_a_python_job_stays_in_place_though_its_modules_are_gone(deque):
    deque.write("lazy.py", "L = 5")
    deque.write("old/__init__.py", "L = 6")
    deque.write("t.py", "import os, lazy, old; print(lazy.L, old.L, os.getcwd())")
    job = deque.submit("--hold", "t.py")
    for name in ("lazy.py", "t.py", "old/__init__.py"):
        (deque.work / name).unlink()
    deque.write("lazy/__init__.py", "L = 4242")
    release(deque, job)
    assert deque.log(job).endswith(f"\n5 6 {deque.work}\n")


def test_jobs_among_copies_share_what_they_append_to(deque):
    deque.write("gone.yaml", "")
    deque.write("lazy.py", "L = 5")
    deque.write("stale.lock", "")
    wait = f"while len(open({str(deque.work / 'all.csv')!r}).readlines()) < 2: pass"
    lines = ["import contextlib, lazy, os", "print(lazy.L, file=open('all.csv', 'a'), flush=True)", wait]
    deque.write("t.py", "\n".join([*lines, "with contextlib.suppress(FileNotFoundError): os.remove('stale.lock')"]))
    jobs = [deque.submit("--hold", "t.py") for _ in range(2)]
    (deque.work / "gone.yaml").unlink()
    deque.write("lazy/__init__.py", "L = 4242")
    release(deque, *jobs)
    assert (deque.work / "all.csv").read_text() == "5\n5\n"
    assert sorted(os.listdir(deque.work)) == ["all.csv", "lazy", "lazy.py", "t.py"]


SAVE = "open('best.pt', 'w').write('new')"
BEFORE = {"best.pt": "best", "prev.pt": "prev", "old/a": "a", "run/m.pt": "m", "run/hp.yaml": "hp"}
MOVES = [
    f"os.rename('best.pt', 'other.pt'); {SAVE}",
    f"for _ in 'ab': pathlib.Path('best.pt').replace('prev.pt'); {SAVE}",
    f"shutil.move('best.pt', 'old'); {SAVE}",
    f"os.mkdir('made'); os.rename('best.pt', 'made/b'); os.rename('made', 'old/made'); {SAVE}",
    f"os.rename('old', 'older'); os.mkdir('old'); os.rename('older/a', 'a'); {SAVE}; os.rename('best.pt', 'old/b')",
    "shutil.rmtree('old'); os.mkdir('old'); open('old/b', 'w').write('b')",
    "file = open('draft', 'w'); os.replace('draft', 'best.pt'); file.write('late'); file.close()",
    "with contextlib.suppress(OSError): os.rename('best.pt', 'old')",
    "with contextlib.suppress(OSError): os.rename('best.pt', 'none/b')",
    "os.system('mv best.pt other.pt; echo new >best.pt')",
    "os.system('mv prev.pt first.pt; mv best.pt prev.pt; echo new >best.pt')",
    "os.system('mv prev.pt old/; mv best.pt prev.pt; echo new >best.pt')",
    "os.system('mv old older; mkdir old; echo new >draft; mv draft best.pt')",
    "os.system('cp -r old copy; cp -a best.pt ./other.pt; echo new | tee old/a >best.pt')",
    f"shutil.move('best.pt', AWAY); shutil.move('old', AWAY); shutil.move('run', AWAY); {SAVE}",
    "shutil.copytree('.', f'{AWAY}/all', symlinks=True); os.remove('best.pt'); os.remove('run/m.pt')",
    "shutil.unpack_archive(shutil.make_archive(f'{AWAY}/t', 'tar', '.', 'old'), AWAY); shutil.rmtree('old')",
    "os.link('best.pt', 'other.pt'); open('draft', 'w').write('new'); os.replace('draft', 'best.pt')",
    "[path.unlink() for path in pathlib.Path().iterdir() if path.is_symlink()]; os.rmdir('empty')",
    "print(sorted(map(str, pathlib.Path().rglob('[am]*'))), len(list(os.walk('old/..'))), file=open('found', 'w'))",
    "os.system(f'cp -a -- run {AWAY}/r; tar cf - old best.pt | tar xf - -C {AWAY}; echo new | tee run/m.pt old/a')",
    "os.system(f'mv best.pt {AWAY}/b; mv -t {AWAY} old run; mkdir run; echo new | tee run/m.pt >best.pt')",
    "os.rename('run', 'run.old'); os.mkdir('run'); open('run/n', 'w').write('n'); shutil.rmtree('run.old')",
    "to = os.path.realpath('latest/m.pt'); [p.unlink() for p in pathlib.Path.cwd().glob('r*/*.pt') if str(p) != to]",
    "os.symlink(os.path.realpath('best.pt'), 'old/last')",
    "os.system('rm latest; mkdir latest; echo new >latest/a; ln best.pt other.pt')",
]


def files_in(folder):
    """Without the source that a job has moved, which stays its owner's."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".yaml", ".py", ".tar"))
    return {str(path.relative_to(folder)): path.read_text() for path in paths if "__pycache__" not in path.parts}


def test_a_job_among_copies_moves_and_removes_files_as_it_would_in_place(common, tmp_path):
    jobs = {}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_disk:
        for number, line in enumerate(MOVES):
            for place in ("in place", "among copies"):
                (away := Path(other_disk, place[0], str(number))).mkdir(parents=True)
                script = f"import contextlib, os, pathlib, shutil\nAWAY = os.environ['AWAY']\n{line}"
                for name, text in (BEFORE | {"gone.yaml": "", "t.py": script}).items():
                    (file := tmp_path / place / str(number) / name).parent.mkdir(parents=True, exist_ok=True)
                    file.write_text(text)
                (file.parent / "empty").mkdir()
                (file.parent / "latest").symlink_to("run")
                if place == "in place":
                    subprocess.run([sys.executable, file], cwd=file.parent, env=os.environ | {"AWAY": away}, check=True)
            jobs[number] = common.submit("--hold", "-e", f"AWAY={away}", "t.py", cwd=file.parent)
            (file.parent / "gone.yaml").unlink()
        release(common, *jobs.values())
        for number, line in enumerate(MOVES):
            assert "It works in a copy" in common.log(jobs[number])
            assert files_in(tmp_path / f"among copies/{number}") == files_in(tmp_path / f"in place/{number}"), line
            assert files_in(Path(other_disk, f"a/{number}")) == files_in(Path(other_disk, f"i/{number}")), line


def test_a_file_that_a_job_among_copies_moves_out_of_sight_is_not_lost(deque):
    for name, text in (BEFORE | {"gone.yaml": ""}).items():
        deque.write(name, text)
    job = deque.submit("--hold", "--", "/bin/mv best.pt old; echo new >best.pt")
    (deque.work / "gone.yaml").unlink()
    release(deque, job)
    assert sorted(path.read_text() for path in deque.work.glob("best*")) == ["best", "new\n"]


def test_settings_that_jobs_append_to_are_results(deque):
    deque.write("results.yaml", "- 0\n")
    deque.write("t.py", "import sys; print('-', sys.argv[1], file=open('results.yaml', 'a'))")
    deque("wait", *deque("submit", "--sweep", "n=1..3", "--max-running", 1, "t.py", "{n}").split())
    assert (deque.work / "results.yaml").read_text() == "- 0\n- 1\n- 2\n- 3\n"


UNSEEN = "import ctypes; c = ctypes.CDLL(None); c.write(c.creat(%s.encode(), 0o644), b'new', 3)"


def test_a_job_gets_the_source_that_its_predecessors_wrote_and_no_other_job_does(deque):
    names = ["python.yaml", "shell.yaml", "library.yaml", "res/any.yaml", "config.yaml", "edited.yaml", "gone.yaml"]
    for name in names:
        deque.write(name, "old")
    lines = ["open('python.yaml', 'w').write('new')", UNSEEN % "'library.yaml'", "FOLDER = 'res'"]
    deque.write("t.py", "\n".join([*lines, "import sys; open(sys.argv[1]).read(); print('ready')"]))
    line = "printf new >shell.yaml; sed -i s/old/new/ config.yaml; rm gone.yaml; python t.py edited.yaml"
    first = deque.submit("--hold", "--", f"{line}; {deque.gate('go')}")
    between = deque.submit("--after", first, "--", "true")
    show = f"echo; cat {' '.join(names)} 2>/dev/null; python -c \"print('', open('config.yaml').read())\""
    later, other = (deque.submit("--hold", *after, "--", show) for after in (["--after", between], []))
    deque("release", first)
    deque.until_logged(first, "ready")
    deque.write("edited.yaml", "owner")
    deque.write("res/any.yaml", "owner")
    deque.open("go")
    deque("wait", between)
    deque.write("config.yaml", "owner")
    release(deque, later, other)
    assert f"\n{'new' * 3}oldnewold new\n" in deque.log(later)
    assert "guesses that this job wrote library.yaml," in deque.log(first)
    assert "guesses that an earlier job wrote library.yaml," in deque.log(later)
    assert f"\n{'old' * 7} old\n" in deque.log(other)


@pytest.mark.parametrize("write", ["printf %s >best.yaml", "python -c \"open('best.yaml', 'w').write('%s')\""])
def test_a_job_that_was_submitted_while_its_predecessor_ran_gets_the_last_version(common, write):
    common.write("code.py", "")
    for name in ("best.yaml", "go.open"):
        (common.work / name).unlink(missing_ok=True)
    first = common.submit("--", f"{write % 'early'}; echo ready; {common.gate('go')}; {write % 'last'}")
    common.until_logged(first, "ready")
    later = common.submit("--after", first, "--", "cat best.yaml")
    common.open("go")
    common("wait", later)
    assert common.log(later).endswith("\nlast")


@pytest.mark.parametrize(("one", "other"), [([], ["--snapshot"]), (["--snapshot"], [])], ids=["to a copy", "from one"])
def test_settings_pass_between_a_copy_and_the_folder(common, tmp_path, one, other):
    (tmp_path / "stats.yaml").write_text("old")
    first = common.submit("--hold", *one, "--", "printf new >stats.yaml", cwd=tmp_path)
    later = common.submit("--after", first, *other, "--", "cat stats.yaml", cwd=tmp_path)
    release(common, first)
    common("wait", later)
    assert common.log(later).endswith("new")


def test_a_cancelled_job_brings_its_files_home(deque):
    script = deque.write("a.sh", "echo saved >model.pt; echo ready; sleep 600")
    job = deque.submit("--hold", "a.sh")
    script.unlink()
    deque("release", job)
    deque.until_logged(job, "ready")
    deque("cancel", job)
    deque.until(job, "cancelled")
    assert (deque.work / "model.pt").read_text() == "saved\n"


def test_a_notebook_imports_the_submitted_module_and_writes_beside_itself(deque):
    deque.write("pyproject.toml", "")
    deque.write("lib.py", "WORD = 'old'")
    cells = "import sys; sys.path.append('..')", "import lib; open('out.txt', 'w').write(lib.WORD)"
    deque.write("notebooks/a.ipynb", notebook(*cells))
    job = deque.submit("--hold", "notebooks/a.ipynb")
    deque.write("lib.py", "WORD = 'new'")
    deque.write("notebooks/a.ipynb", notebook("1 / 0"))
    release(deque, job)
    assert (deque.work / "notebooks/out.txt").read_text() == "old"
    assert len(executed(deque.job(job), "a.ipynb").cells) == 2


def late_reader(deque, before=""):
    deque.write("model.py", "WORD = 'old'")
    deque.write("a.yaml", "old")
    wait = f"print('ready')\nwhile not os.path.exists({str(deque.work / 'go')!r}): time.sleep(0.01)"
    deque.write("t.py", f"import os, time\n{before}\n{wait}\nimport model\nprint(model.WORD, open('a.yaml').read())")


FORK = "import multiprocessing; (worker := multiprocessing.Process(target=int)).start(); worker.join()"
EXACT_CLOCK = "import deque_submitted; deque_submitted.CLOCK_SLACK_NS = 0"
LATE = "echo ready; until [ -e go ]; do sleep 0.05; done; python t.py"
RUN_SED = "import subprocess; subprocess.run(['sed', '1q', 't.py'])"


@pytest.mark.parametrize(
    ("before", "words"),
    [
        pytest.param(f"{FORK}; os.system('git rev-parse HEAD; uname -p')", ["t.py"], id="workers and git"),
        pytest.param(f"{EXACT_CLOCK}; os.system('sed 1q t.py'); {RUN_SED}", ["t.py"], id="programs that have ended"),
        pytest.param("", ["--", "mkdir -p logs; python t.py 2>&1 | tee logs/a"], id="shell"),
        pytest.param("", ["--", "PYTHONPATH=src python t.py"], id="its own PYTHONPATH"),
        pytest.param("", ["--", 'cp a.yaml model.py "$DEQUE_OUTPUT"/; ' + LATE], id="after a copy"),
    ],
)
def test_an_edit_during_the_run_does_not_reach_a_late_import_and_is_marked(common, before, words):
    (common.work / "go").unlink(missing_ok=True)
    late_reader(common, before)
    common.until_logged(job := common.submit(*words), "ready")
    replace(common, "model.py", "WORD = 'new'")
    common.write("a.yaml", "new")
    common.write("go", "")
    assert common.until(job, "succeeded")["provenance"]["changed_while_running"] == ["a.yaml", "model.py"]
    assert "\nold old\n" in common.log(job)
    assert "This source changed while the job ran: a.yaml" in common.log(job)
    assert "a.yaml, model.py (while it ran)" in common("show", job)


@pytest.mark.parametrize(
    ("before", "words"),
    [
        pytest.param("open('a.yaml', 'w').write('own')", ["t.py"], id="python"),
        pytest.param("open('b', 'w').write('own'); os.replace('b', 'a.yaml')", ["t.py"], id="rename"),
        pytest.param("os.system('sed -i s/old/own/ a.yaml')", ["t.py"], id="child"),
        pytest.param("import subprocess; subprocess.run(['sed', '-i', 's/old/own/', 'a.yaml'])", ["t.py"], id="Popen"),
        pytest.param("os.system('''python -c \"open('a.yaml', 'w').write('own')\"''')", ["t.py"], id="python child"),
        pytest.param("", ["--", "sed -i s/old/own/ a.yaml; python t.py"], id="earlier program"),
    ],
)
def test_a_job_sees_its_own_edits(common, before, words):
    late_reader(common, before)
    common.write("go", "")
    assert "\nold own\n" in common.succeed(*words)


def test_python_is_otherwise_as_it_was(common, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("WORD = 'theirs'")
    checks = "import pickle, sitecustomize\nclass A: f = open\nA().f('t.py'), pickle.loads(pickle.dumps(open))('t.py')"
    common.write("t.py", f"{checks}\nprint(sitecustomize.WORD)\nimport bad")
    common.write("bad.py", "open('nothing')")
    typed = subprocess.run(
        [sys.executable, common.work / "t.py"],
        cwd=common.work,
        env={"PYTHONPATH": tmp_path},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    common.until(job := common.submit("t.py", env={"PYTHONPATH": str(tmp_path)}), "failed")
    assert sorted(common.log(job).splitlines()) == sorted(typed.stdout.splitlines())


def test_a_snapshot_runs_its_own_copy_of_an_editable_install_and_leaves_that_alone(deque):
    env = uv_project(deque, ".")
    deque.write("t.py", "import lab.model; print('depth', lab.model.DEPTH)")
    commands = ["python t.py", "uv run t.py", "uv pip install -q --python .venv/bin/python -e . && python t.py"]
    jobs = [deque.submit("--hold", "--snapshot", "--", command, env=env) for command in commands]
    deque.write("src/lab/model.py", "DEPTH = 20")
    for job in jobs:
        release(deque, job)
        assert "depth 10" in deque.log(job)
        assert next(deque.work.glob(".venv/lib/*/site-packages/lab.pth")).read_text() == str(deque.work / "src")


def test_uv_run_with_an_older_lock_leaves_the_users_environment_alone(deque):
    env = uv_project(deque, ".")
    deque.write(
        "t.py", "import sys, lab.model, jupyter_deque; jupyter_deque.report(depth=lab.model.DEPTH); print(sys.prefix)"
    )
    job = deque.submit("--hold", "--", "uv run t.py", env=env)
    deque.write("pyproject.toml", f"{PYPROJECT}# edited")
    deque.write("src/lab/model.py", "DEPTH = 20")
    release(deque, job)
    assert deque.job(job)["metrics"] == {"depth": 10}
    assert deque.log(job).endswith("/scratch/venv\n")


def test_a_snapshot_changes_nothing_through_a_link(deque):
    for name in ("ignored/small", "ignored/large", "ignored/other", "own"):
        deque.write(name, "original")
    for name in ("large", "other"):
        os.truncate(deque.work / "ignored" / name, 2**26 + 1)
    deque.write(".gitignore", "ignored/")
    (deque.work / "link").symlink_to(deque.work / "own")
    lines = ["head -c 8 ignored/large", "for f in link ignored/small ignored/new; do echo job >$f; done"]
    lines += ["python -c \"open('ignored/large', 'w').write('job')\""]
    lines += ["echo job >ignored/other"]
    deque.until(job := deque.submit("--snapshot", "--", " && ".join(lines)), "succeeded")
    assert deque.log(job).startswith("original")
    assert {path.open().read(8) for path in [*deque.work.glob("ignored/*"), deque.work / "own"]} == {"original"}
    assert sorted(os.listdir(f"{deque.job(job)['output']}/work/ignored")) == ["large", "new", "other", "small"]


def test_a_snapshot_that_can_not_protect_its_original_does_not_start(deque):
    os.truncate(deque.write("large", ""), 2**32 + 1)
    job = deque.until(deque.submit("--snapshot", "--", "true"))
    assert job["state"] == "succeeded" if deque.has_mounts else "such as large" in job["reason"]


def test_code_is_stored_once_and_again_if_the_controller_has_lost_it(common, tmp_path):
    (tmp_path / "t.py").write_text("print('stored once')")
    for _ in range(2):
        common.succeed("t.py", cwd=tmp_path)
    (copy,) = [
        path for path in common.home.glob("content/*/*") if path.is_file() and b"stored once" in path.read_bytes()
    ]
    shutil.rmtree(copy.parent / "roots")
    copy.unlink()
    assert common.succeed("t.py", cwd=tmp_path) == "stored once\n"
    assert copy.exists()


def test_a_template_can_name_the_folder_or_make_it_live(common):
    common.write("elsewhere/t.py", "print('old')")
    common.write("t.yaml", f"work_dir: {common.work}/elsewhere")
    common("template", "set", "elsewhere", "t.yaml")
    common.write("t.yaml", f"work_dir: {common.work}/elsewhere\nsource: live")
    common("template", "set", "live", "t.yaml")
    jobs = [common.submit("--hold", "-t", name, "--", "python t.py", cwd=common.home) for name in ("elsewhere", "live")]
    common.write("elsewhere/t.py", "print('new')")
    release(common, *jobs)
    assert [common.log(job).splitlines()[-1] for job in jobs] == ["old", "new"]
    common.until(again := int(common("rerun", jobs[0])), "succeeded")
    assert common.log(again) == "new\n"


def test_another_account_on_an_agent_runs_its_code_as_submitted():
    with public_deque() as admin, team(admin, "--no-local", "--shared", apart=False) as lab, member(admin) as user:
        lab.agent("gpu1")
        user.write("a.yaml", "old ")
        job = user.submit("--hold", "--", "cat a.yaml >seen; id -u >>seen; pwd >>seen")
        user.write("a.yaml", "new ")
        release(user, job)
        assert (user.work / "seen").read_text() == f"old {user.uid}\n{user.work}\n"


def test_a_job_among_copies_keeps_its_options_for_tar_and_passes_on_no_others(deque):
    deque.write("gone.yaml", "")
    line = "echo $TAR_OPTIONS; deque submit -- 'echo $TAR_OPTIONS'"
    job = deque.submit("--hold", "--", line, env={"TAR_OPTIONS": "-v"})
    (deque.work / "gone.yaml").unlink()
    release(deque, job)
    assert "\n-v --dereference\n" in deque.log(job)
    assert deque.log(deque.until(job + 1, "succeeded")["id"]) == "-v\n"
