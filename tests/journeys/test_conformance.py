"""One suite for every place where a job can run, so that they can't drift apart."""

import base64
import contextlib
import json
import os
import sys
import time
import urllib.request

import pexpect
import psutil
import pytest

from tests.support import Deque, engines, wait_for
from tests.support import cluster as clusters
from tests.support.kernels import kernel
from tests.support.notebooks import notebook
from tests.support.packages import uv_project, wheel
from tests.support.services import Served
from tests.support.team import team

cluster = clusters.cluster
pytestmark = pytest.mark.slow
FLAGS = ("--gpu-ids", "0,1", "--cpus", "8")


def process(deque, stack):
    deque.serve(*FLAGS)
    return {}


def container(deque, stack):
    engine = stack.enter_context(engines.running("docker"))
    deque.env |= engine.env
    deque.serve(*FLAGS)
    return {"image": engine.notebook_image}


def agent(deque, stack):
    stack.enter_context(team(deque)).agent("one")
    return {}


def container_on_agent(deque, stack):
    engine = stack.enter_context(engines.running("docker"))
    deque.env |= engine.env
    # As on a real node, the engine's daemon has the agent's network and sees the agent's home.
    one = stack.enter_context(team(deque)).agent("one", home=deque.work.parent / "seen", start=False)
    one.host.command = [word for word in one.host.command if not word.startswith("--net")]
    one.start()
    return {"image": engine.notebook_image}


def kubernetes(deque, stack):
    cluster = stack.request.getfixturevalue("cluster")
    stack.callback(cluster.delete_namespace, namespace := cluster.namespace())
    deque.serve("--no-local")

    def kept_by_cluster():
        items = cluster.get("pods,secrets", namespace=namespace)["items"]
        return [str(items), *(str(base64.b64decode(data)) for one in items for data in one.get("data", {}).values())]

    deque.kept_by_cluster = kept_by_cluster
    flags = ("--capacity", "gpus=2,cpus=8,memory=8GiB", "--image", cluster.notebook_image)
    deque("pool", "add", "cloud", "--kubeconfig", cluster.kubeconfig, "--namespace", namespace, *flags)
    return {}


PLACES = {
    kubernetes: "second-cluster",
    process: "process",
    container: "containers",
    agent: "agent",
    container_on_agent: "containers",
}
MARKS = {container: [pytest.mark.extended]}  # test_containers.py runs there


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(place, marks=[pytest.mark.xdist_group(group), *MARKS.get(place, ())], id=place.__name__)
        for place, group in PLACES.items()
    ],
)
def place(request, tmp_path_factory):
    """A controller with two GPUs, whose template `it` has one of them."""
    deque = Deque(tmp_path_factory.mktemp("place"))
    with contextlib.ExitStack() as stack:
        stack.request, deque.kept_by_cluster = request, list
        try:
            spec = {"resources": {"gpus": 1, "cpus": 0.1}, "environment": request.param(deque, stack)}
            deque.api("PUT", "templates/it", {"spec": spec | {"grace_period": "20s"}})
            yield deque
        finally:
            deque.close()


@pytest.fixture
def deque(place):
    yield place
    for job in place.api("GET", "jobs?state=pending,starting,running,suspended,stopping"):
        place.api("POST", f"jobs/{job['id']}/cancel")
        place.until(job["id"])


def fetched(deque, job_id):
    deque("fetch", job_id, folder := deque.work.parent / f"fetched-{job_id}")
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_secret_reaches_the_job_alone_and_is_masked_across_writes(deque):
    value = f"it's {os.urandom(8).hex()}"
    deque.api("PUT", "secrets/HF", {"value": value})
    script = """
import os, signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(print(value[9:])))
print("has", len(value := os.environ["HF"]), "characters:", value[:9], end="", flush=True)
signal.pause()
"""
    job_id = deque.submit("-t", "it", "--secret", "HF", deque.write("s.py", script))
    deque.until_logged(job_id, f"has {len(value)} characters: ")
    shown = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
    assert not [text for text in [*shown, *deque.kept_by_cluster()] if value[5:] in text]
    deque("cancel", job_id)
    deque.until(job_id, "cancelled")
    assert f"has {len(value)} characters: ***\n" in deque.log(job_id)
    assert deque.files_with(value[5:]) == []


def test_a_script_finds_its_neighbours_and_its_variables_and_its_output_comes_back(deque):
    deque.write("pkg/helper.py", "WORD = 'neighbour'")
    script = """
import os, pathlib, sys
from pkg.helper import WORD
out = pathlib.Path(os.environ["DEQUE_OUTPUT"])
(out / "a b").mkdir(); (out / "a b/c.txt").write_text("kept"); (out / "latest").symlink_to("a b/c.txt")
words = WORD, sys.argv[1], *(os.environ[name] for name in ("SECRET", "DEQUE_ATTEMPT", "DEQUE_RANK", "DEQUE_NODES"))
sys.stdout.write(" ".join(words) + os.linesep)  # one write, as an engine carries the two streams apart
sys.stderr.write("to stderr" + os.linesep)
sys.exit(3)
"""
    job_id = deque.submit("-t", "it", "-e", "SECRET=a 'b' $c", deque.write("train.py", script), "x y")
    job = deque.until(job_id, "failed", timeout=120)
    assert (job["exit_code"], len(job["attempts"][0]["tasks"][0]["gpus"])) == (3, 1)
    assert sorted(deque.log(job_id).splitlines()[-2:]) == ["neighbour x y a 'b' $c 1 0 1", "to stderr"]
    assert fetched(deque, job_id) == {"a b/c.txt": "kept", "latest": "kept"}


@pytest.mark.extended_for("container")
def test_every_reported_point_is_kept_through_a_retry(deque):
    script = """
import json, os, sys
attempt = int(os.environ["DEQUE_ATTEMPT"])
with open(os.environ["DEQUE_REPORTS"], "a") as reports:  # as report() does, which an image may not have
    for step in range(30_000):
        print(json.dumps({"metrics": {"step": step, "loss": attempt + step / 8}}), file=reports)
sys.exit(attempt == 1)
"""
    deque.until(
        job_id := deque.submit("-t", "it", "--retries", 1, deque.write("h.py", script)), "succeeded", timeout=120
    )
    rows = [{"step": step, "loss": attempt + step / 8} for attempt in (1, 2) for step in range(30_000)]
    assert deque.json("history", job_id) == rows


@pytest.mark.extended_for("container")
def test_a_batch_script_asks_about_itself_and_submits_the_next(deque):
    script = """#!/bin/sh
#SBATCH --job-name=first
squeue -h -j $SLURM_JOB_ID -o '%j is %T'
echo "made by $SLURM_JOB_NAME" >made.txt
sbatch -d afterok:$SLURM_JOB_ID --wrap 'cat made.txt; sacct -nP -o state -j '$SLURM_JOB_ID
"""
    deque.write("batch/first.sh", script)
    deque.write("batch/.gitignore", "*.out")
    first = deque.until(deque.submit("-t", "it", "first.sh", cwd=deque.work / "batch"), timeout=200)
    assert first["state"] == "succeeded", deque.log(first["id"])
    assert {"first is RUNNING", f"Submitted batch job {first['id'] + 1}"} <= set(deque.log(first["id"]).splitlines())
    second = deque.until(first["id"] + 1, "succeeded", timeout=200)
    assert "made by first\nCOMPLETED\n" in deque.log(second["id"])
    assert second["spec"]["environment"]["image"] == first["spec"]["environment"]["image"]


@pytest.mark.extended_for("container")
def test_a_notebook_gets_its_parameters(deque):
    deque.write("a.ipynb", notebook("print('twice', 2 * n)"))
    job_id = deque.submit("-t", "it", "-p", "n=21", "a.ipynb")
    deque.until(job_id, "succeeded", timeout=120)
    assert "twice 42" in json.loads(fetched(deque, job_id)["a.ipynb"])["cells"][-1]["outputs"][0]["text"]


def test_a_running_job_can_be_read_entered_and_cancelled(deque):
    line = "echo live > $DEQUE_OUTPUT/f; trap 'echo saved; exit 1' TERM; echo up; sleep 999 & wait"
    deque.until_logged(job_id := deque.submit("-t", "it", "--", line), "up\n")
    deque.until(job_id, "running")
    assert fetched(deque, job_id) == {"f": "live\n"}
    assert deque("exec", job_id, "--", "sh", "-c", "echo in $DEQUE_JOB_ID").strip() == f"in {job_id}"
    deque("cancel", job_id)
    deque.until(job_id, "cancelled")
    assert deque.log(job_id).endswith("up\nsaved\n")


@pytest.mark.extended_for("container")
def test_the_limit_holds_and_can_be_extended(deque):
    short = deque.submit("-t", "it", "--time", "1s", "--grace", "1s", "--", "trap '' TERM; echo deaf; sleep 999")
    longer = deque.submit("-t", "it", "--time", "6s", "--", "sleep 7; echo done")
    deque.until(longer, "running")
    deque("extend", longer, "5m")
    code = deque.until(short, "timed_out")["exit_code"]
    assert code == 137 or "deaf" not in deque.log(short)  # on a busy host the limit can come before its first line
    deque.until(longer, "succeeded")


@pytest.mark.extended_for("container")
def test_a_preempted_job_resumes_from_its_output_and_so_does_a_rerun(deque):
    line = 'echo "$DEQUE_ATTEMPT:" $(cat $DEQUE_OUTPUT/*); trap "echo saved > $DEQUE_OUTPUT/f; exit" TERM; '
    line += "[ -e $DEQUE_OUTPUT/f ] || { echo waiting; sleep 999 & wait; }"
    spare = deque.submit("-t", "it", "--gpus", 2, "--queue", "spare", "--", f"exec 2>/dev/null; {line}")
    deque.until_logged(spare, "waiting")
    deque.succeed("-t", "it", "--gpus", 2, "--", "true")
    assert [a["outcome"] for a in deque.until(spare, "succeeded")["attempts"]] == ["preempted", "succeeded"]
    assert deque.log(spare).endswith("1:\nwaiting\n2: saved\n")
    deque.until(again := int(deque("rerun", spare, "--resume")), "succeeded")
    assert deque.log(again).endswith("1: saved\n")


def project(deque, name, **files):
    for file, text in files.items():
        deque.write(f"{name}/{file.replace('_', '.')}", text)
    (deque.work / name).mkdir(exist_ok=True)
    return {"cwd": deque.work / name}


def test_all_that_a_job_writes_beside_its_code_is_kept(deque):
    here = project(deque, "beside", old_txt="before", same_txt="same")
    line = """
echo weights > model.pt; ln -s model.pt best.pt; ln -s $PWD/model.pt $DEQUE_OUTPUT/latest; mkdir m.git empty
echo inner > m.git/inner; touch -d 2001-01-01 m.git/inner
cp -p old.txt t; echo AFTER > old.txt; touch -r t old.txt; rm t
echo 'exit 0' > run.sh; chmod 775 run.sh; echo closed > closed; chmod 400 closed; echo latin > $(printf 'caf\\351')
mkdir -p $DEQUE_OUTPUT/ro; echo in > $DEQUE_OUTPUT/ro/f; chmod 555 $DEQUE_OUTPUT/ro
"""
    deque.until(job_id := deque.submit("-t", "it", "--snapshot", "--", line, **here), "succeeded", timeout=120)
    assert fetched(deque, job_id) == {
        "latest": "weights\n",
        "ro/f": "in\n",
        "work/model.pt": "weights\n",
        "work/best.pt": "weights\n",
        "work/m.git/inner": "inner\n",
        "work/old.txt": "AFTER\n",
        "work/run.sh": "exit 0\n",
        "work/closed": "closed\n",
        os.fsdecode(b"work/caf\xe9"): "latin\n",
    }
    out = deque.work.parent / f"fetched-{job_id}"
    assert [os.readlink(out / name) for name in ("work/best.pt", "latest")] == ["model.pt", "work/model.pt"]
    assert [(out / name).stat().st_mode & 0o777 for name in ("work/run.sh", "work/closed", "ro")] == [
        0o775,
        0o400,
        0o555,
    ]
    assert (out / "work/empty").is_dir()
    assert time.gmtime((out / "work/m.git/inner").stat().st_mtime).tm_year <= 2001


@pytest.mark.extended_for("container", "kubernetes")
def test_the_next_attempt_and_the_next_job_have_those_files(deque):
    here = project(deque, "chain", data_csv="stale\n", todo_txt="", lib_py="# ours\n")
    line = "test -e saved || { touch saved; rm todo.txt; echo fresh > data.csv; exit 1; }; "
    line += "test ! -e todo.txt && echo '# theirs' | tee lib.py > made.py"
    first = deque.submit("-t", "it", "--snapshot", "--retries", 1, "--hold", "--", line, **here)
    second = deque.submit("-t", "it", "--snapshot", "--after", first, "--", "cat data.csv lib.py made.py", **here)
    deque("release", first)
    assert [attempt["exit_code"] for attempt in deque.until(first, "succeeded", timeout=120)["attempts"]] == [1, 0]
    deque.until(second, "succeeded", timeout=120)
    assert (deque.log(second), fetched(deque, second)) == ("fresh\n# theirs\n# theirs\n", {})
    assert sorted(os.listdir(here["cwd"])) == ["data.csv", "lib.py", "todo.txt"]


FLOW = """
templates: [it]
steps:
  search:
    command: echo {n} | tee $DEQUE_OUTPUT/model > mine; echo '{"metrics":{"loss":'{n}'}}' >> $DEQUE_REPORTS
    sweep: {n: [2, 1]}
    metric: loss
    source: {snapshot: true}
  use:
    command: cd $DEQUE_INPUTS; cat note.txt search/best/model search/[0-9]*/model search/results.json >&2;
      stat -Lc %a search/best/model >&2; chmod u+w search/best/model; echo spoilt > search/best/model; true
    after: [search]
    inputs: [note.txt]
"""


@pytest.mark.extended_for("container")
def test_a_step_gets_a_sweeps_results_and_cannot_spoil_them(deque):
    flow = deque.json("submit", "flow.yaml", **project(deque, "flow", flow_yaml=FLOW, note_txt="note\n"))
    search, use = flow["steps"]
    deque.until(use["job"], "succeeded", timeout=240)
    note, log = deque.log(use["job"]).split("\n", 1)
    assert "each wrote their own mine beside the code" in note
    assert log.startswith("note\n1\n"), log
    *models, rest = log.split("\n", 4)[2:]
    results, end = json.JSONDecoder().raw_decode(rest)
    assert (sorted(models), results["best"]["parameters"], rest[end:][:3]) == (["1", "2"], {"n": 1}, "444")
    assert fetched(deque, search["sweep"] + 1) == {"model": "1\n", "work/mine": "1\n"}


@pytest.mark.extended_for("container", "kubernetes")
def test_a_resumed_job_never_writes_into_the_old_output(deque):
    line = "cd $DEQUE_OUTPUT; [ -e last ] || { mkdir e1; ln -s $DEQUE_OUTPUT/e1 last; }; echo $DEQUE_JOB_ID >> last/ids"
    deque.until(old := deque.submit("-t", "it", "--", line), "succeeded", timeout=120)
    deque.until(new := int(deque("rerun", old, "--resume")), "succeeded", timeout=120)
    assert (fetched(deque, old), fetched(deque, new)) == ({"e1/ids": f"{old}\n"}, {"e1/ids": f"{old}\n{new}\n"})


@pytest.mark.extended_for("container", "kubernetes")
def test_requirements_are_installed(deque):
    wheel(deque.work / "wheels", "tiny")
    deque.write("r.txt", "--no-index\n-f wheels\ntiny")
    log = deque.succeed("-t", "it", "--requirements", "r.txt", "--", "python", "-c", "import tiny; print(tiny.VERSION)")
    assert log.endswith("1.0\n")


def test_a_data_set_arrives_beside_a_path_and_no_job_spoils_it_for_the_next(deque):
    (data := deque.work.parent / "photos").mkdir()
    (data / "a.txt").write_text("one\n")
    deque("dataset", "set", "photos", data)
    (data / "a.txt").write_text("two\n")
    script = 'cd "$DEQUE_INPUTS"; cat photos/a.txt a.txt; (echo spoilt >photos/a.txt) 2>/dev/null; true'
    has_cache = not any(pool["kubernetes"] for pool in deque.api("GET", "pools"))
    for _ in range(2 if has_cache else 1):
        job_id = deque.submit("-t", "it", "--input", "photos", "--input", data / "a.txt", "--", script)
        assert deque.until(job_id, "succeeded", timeout=120)["provenance"]["inputs"]["photos"]["version"] == 1
        assert deque.log(job_id).endswith("one\ntwo\n")


@pytest.mark.extended_for("kubernetes")
def test_a_project_is_built_its_input_arrives_and_the_job_is_recorded_and_repeated(deque):
    uv_project(project := deque.work / "project", "tiny")
    (data := deque.work.parent / "data").mkdir()
    (data / "a.txt").write_text("one")
    script = "import os, lab, tiny; print(lab.WORD, open(os.environ['DEQUE_INPUTS'] + '/data/a.txt').read())"
    (project / "t.py").write_text(script)
    offline = {"UV_OFFLINE": "1", "UV_NO_CACHE": "1", "UV_PYTHON": sys.executable}
    job_id = deque.submit("-t", "it", "--environment", ".", "--input", data, "t.py", cwd=project, env=offline)
    job = deque.until(job_id, "succeeded", timeout=120)
    record = job["provenance"]
    assert deque.log(job_id).endswith("first one\n")
    assert (record["packages"]["tiny"], record["inputs"]["data"]["files"], len(record["gpus"])) == ("1.0", 1, 1)
    is_contained = bool(record["image"]) or any(pool["kubernetes"] for pool in deque.api("GET", "pools"))
    assert bool(record["image_digest"]) == is_contained

    (project / "src/lab/__init__.py").write_text("WORD = 'second'\n")
    again = deque.until(int(deque("rerun", job_id, "--exact")), "succeeded", timeout=120)["id"]
    assert (deque.log(again).splitlines()[-1], deque.json("diff", job_id, again)["differences"]) == ("first one", [])


@pytest.mark.extended_for("container")
def test_a_port_is_forwarded(deque):
    server = """
import http.server, os
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
print("port", server.server_port, "!")
server.serve_forever()
"""
    deque.until_logged(job_id := deque.submit("-t", "it", deque.write("serve.py", server)), "!")
    url = deque.start("port-forward", job_id, deque.log(job_id).split()[-2]).stdout.readline().strip()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/serve.py", timeout=60) as answer:
        assert answer.read().decode() == server


def test_a_shell_is_a_terminal(deque):
    words = ["shell", "-t", "it", "-e", "SHELL=/bin/sh"]
    with pexpect.spawn(
        str(deque.command[0]), words, env=deque.env, cwd=deque.work, encoding="utf-8", timeout=90
    ) as shell:
        shell.sendline("[ -t 0 ] && echo $((40 + 2)); exit 7")
        shell.expect("42")
        shell.expect(pexpect.EOF)
    assert shell.exitstatus == 7


@pytest.mark.extended_for("container")
def test_an_idle_kernel_comes_back_with_its_variables_and_its_files(deque, request):
    spec = deque.api("GET", "templates/it")["spec"] | {"idle_timeout": "5s"}
    deque.api("PUT", "templates/brief", {"spec": spec})
    with kernel(deque, "deque-brief") as run:
        first = int(run("import os; x, numbers = 41, (n for n in [7]); print(os.environ['DEQUE_JOB_ID'])"))
        run("with open('written', 'w') as file: file.write('kept')")
        if "kubernetes" in request.node.name:
            deque.until(first, "culled")
        else:
            deque.until(first, "suspended")
            deque.succeed("-t", "it", "--gpus", 2, "--", "true")
            assert run("print(next(numbers))") == "7\n"
            deque("suspend", first)
            deque.until(first, "suspended")
            deque("cancel", first)
            deque.until(first, "cancelled")
        assert run("print(x + 1, open('written').read())") == "42 kept\n"
    wait_for(lambda: not deque.api("GET", "jobs?state=running,suspended,stopping"), "the kernel's job to end")


@pytest.mark.extended_for("container")
def test_a_notebooks_functions_run_in_workers_with_its_modules_and_outlast_the_controller(deque):
    deque.write("src/scores/__init__.py", "def double(x): return 2 * x")
    (outside := deque.work.parent / "outside").mkdir(exist_ok=True)
    (outside / "tools.py").write_text("ONE = 1")
    with kernel(deque, "python3") as run:
        run(f"import os, sys\nsys.path += ['src', '{outside}']\nimport tools\nfrom jupyter_deque import Executor")
        run("def score(x):\n from scores import double\n print('at', x)\n return double(x) + tools.ONE, os.getpid()")
        assert run("pool = Executor(template='it')\n(y, pid), = pool.map(score, [3])\nprint(y)") == "at 3\n7\n"
        deque.kill_controller()
        deque.serve(*deque.flags)
        assert run("print(pool.submit(score, 4).result() == (9, pid))\npool.shutdown()") == "at 4\nTrue\n"
    assert deque.api("GET", "jobs?limit=1")[0]["state"] == "succeeded"


@pytest.mark.extended_for("container", "kubernetes")
def test_a_schedules_run_has_the_code_that_it_was_set_with(deque):
    deque.write("nightly.py", "print('as set')")
    deque("schedule", "set", "nightly", "0 0 29 2 *", "-t", "it", "nightly.py")
    deque.write("nightly.py", "print('edited')")
    deque.until(job_id := int(deque("schedule", "run", "nightly")), "succeeded", timeout=200)
    assert deque.log(job_id).endswith("as set\n")
    deque("schedule", "delete", "nightly")


@pytest.mark.extended_for("container")
def test_a_service_answers_sleeps_and_wakes_also_after_a_restart(deque):
    served = Served(deque, "scorer", "-t", "it", "--idle-timeout", "2s")
    try:
        assert served(x=21)["y"] == 42
        served.until("asleep")
        wait_for(lambda: {gpu["job"] for gpu in deque.api("GET", "gpus")} <= {None}, "its GPU to be free")
        deque.kill_controller()
        deque.serve(*deque.flags)
        served.until("asleep")
        assert served(x=2)["y"] == 4
    finally:
        deque("service", "down", "scorer")


@pytest.mark.extended_for("container")
def test_a_cell_runs_as_a_job(deque):
    with kernel(deque, "python3") as run:
        run("%load_ext jupyter_deque\nx = 20")
        run("%%deque -t it\ny = x + 22")
        assert run("print(y)") == "42\n"
        assert run("%%deque -t it\nprint(y := y + 1)") == "43\n"
        assert run("print(y)") == "43\n"
