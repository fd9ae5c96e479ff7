"""What a batch script's directives come to, given the nodes and the other jobs."""

import pytest

from jupyter_deque.model.node import Gpu
from tests.controller.conftest import ORIGIN
from tests.controller.fakes import node


def cards(name, count, model):
    return [Gpu(id=f"{name}-{index}", index=str(index), pretend=True, model=model) for index in range(count)]


@pytest.fixture
def bench(make_bench):
    small = [node(name).but(cpus=16, gpus=cards(name, 2, "Tesla V100-SXM2-32GB")) for name in "ab"]
    return make_bench(*small, node("big", labels={"fabric": "ib"}).but(gpus=cards("big", 4, "NVIDIA A100")))


def request(line, body="srun true", variables=None, **spec):
    file = {"path": "/work/a.sh", "text": f"#!/bin/sh\n#SBATCH {line}\n{body}\n"}
    return {"file": "/work/a.sh", "origin": ORIGIN | {"file": file, "variables": variables or {}}} | spec


def submit(bench, line, user="ada", **more):
    answer = bench.post("jobs?brief=1", request(line, **more), user=user)
    return answer.get("first", answer)["id"]


@pytest.fixture
def launches(bench, monkeypatch):
    """What each job was started with, by its id."""
    found, sync = {}, bench.backend.sync

    def noting(assignments):
        orders = [assignment.order for assignment in assignments.values() if assignment.order.launch]
        found.update({int(order.place.name): order.launch for order in orders})
        sync(assignments)

    monkeypatch.setattr(bench.backend, "sync", noting)
    return found


@pytest.mark.parametrize(
    ("line", "nodes", "gpus", "cpus"),
    [
        ("--ntasks=4 --ntasks-per-node=2 --gpus-per-task=1 -x big", "ab", 2, 2),
        ("-N3 --gres=gpu:2", ["a", "b", "big"], 2, 1),
        ("-n 64", ["big"], 0, 64),
        ("-n 20 -x big", "ab", 0, 10),
        ("--gpus=6", ["a", "b", "big"], 2, 1),
        ("--gres=gpu:v100-32gb:1 -x a", "b", 1, 1),
        ("--exclusive --gres=gpu:1 -x b", "a", 2, 16),
        ("--exclusive --gres=gpu:3", ["big"], 4, 64),
        ("-w b,big", ["b", "big"], 0, 1),
        ("-C ib", ["big"], 0, 1),
        ("-C h100|a100 -G1", ["big"], 1, 1),
        ("-C gpu&32gb --gres=gpu:v100:1 -x a", "b", 1, 1),
    ],
)
def test_a_script_gets_its_nodes_and_gpus(bench, line, nodes, gpus, cpus):
    job = bench.job(submit(bench, line))
    tasks = job["attempts"][0]["tasks"]
    assert sorted((task["node"], len(task["gpus"])) for task in tasks) == [(name, gpus) for name in nodes]
    assert job["spec"]["resources"]["cpus"] == cpus


def test_an_exclusive_job_shares_no_node_and_has_memory_for_all_its_cpus(bench):
    jobs = [bench.job(submit(bench, "--exclusive --mem-per-cpu=1G")) for _ in range(3)]
    assert [job["state"] for job in jobs] == ["running", "running", "pending"]
    assert jobs[0]["spec"]["resources"]["memory"] == "16GiB"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-C skylake", 'No node has "skylake"'),
        ("-C [a*2]", "joined by"),
        ("-w c", 'There is no node "c"'),
        ("-N4", "the most that one pool has is 3"),
        ("-d afterok:1_1", "There is no array 1"),
        ("-a 1-2 -d singleton", "take turns"),
    ],
)
def test_what_the_nodes_cannot_honour_is_refused(bench, line, words):
    assert words in bench.refusal("POST", "jobs", request(line))


def test_a_dependency_names_an_array_or_one_of_its_jobs(bench):
    array, plain = submit(bench, "-a 4,8,9"), submit(bench, "-J plain")
    spec = bench.job(submit(bench, f"-d afterok:{array}:{plain},afterany:{array}_8"))["spec"]
    assert (spec["after"], spec["after_any"]) == ([plain, f"s{array}"], [array + 1])
    assert bench.job(f"{array}_8")["point"] == bench.job(array + 1)["point"] == {"SLURM_ARRAY_TASK_ID": 8}
    assert f"write s{array}" in bench.job(bench.submit(after=[array]))["warnings"][0]


@pytest.mark.parametrize(
    ("line", "words"),
    [("--mail-type=END --mail-user=a@example.org", "no mail server"), ("-x a,gone", "names no node by gone")],
)
def test_what_changes_no_result_is_only_warned_of(bench, line, words):
    [warning] = bench.job(submit(bench, line))["warnings"]
    assert words in warning


def test_a_singleton_waits_for_its_owners_jobs_of_its_name(bench):
    array, first = submit(bench, "-J chain -a 1-2 -H"), submit(bench, "-J chain")
    submit(bench, "-J other"), submit(bench, "-J chain", user="bob")
    assert bench.job(submit(bench, "-J chain -d singleton"))["spec"]["after_any"] == [first, f"s{array}"]


def test_the_script_on_the_first_node_decides_the_end(bench):
    bench.end(job_id := submit(bench, "-N2"))
    assert bench.state(job_id) == "succeeded"


@pytest.mark.parametrize(("line", "state"), [("--requeue", "pending"), ("--no-requeue", "failed")])
def test_a_preempted_script_starts_again_unless_it_says_not_to(bench, line, state):
    bench.call("PUT", "queues/spare", {"priority": -10, "preemptible": True}, admin=True)
    job_id = submit(bench, f"-p spare -G4 -N1 {line}")
    bench.submit(4)
    assert (bench.outcomes(job_id), bench.state(job_id)) == (["preempted"], state)


def test_a_signal_that_would_reach_nothing_is_named(bench):
    assert "has no srun" in bench.job(submit(bench, "--signal=USR1@60", body="python train.py"))["warnings"][0]
    assert bench.job(submit(bench, "--signal=USR1@60"))["warnings"] == []


@pytest.mark.parametrize(
    ("text", "is_batch"),
    [
        ("time srun a", True),
        ("[ $# = 0 ] && srun a", True),
        ('run="${LAUNCHER:-srun}"; $run a', True),
        ("a # srun", False),
        ("/opt/slurm/bin/srun a >srun.log", False),
    ],
)
def test_a_script_that_calls_srun_is_a_batch_script_without_a_directive(bench, text, is_batch):
    job = bench.post("jobs", {"file": "/work/a.sh", "origin": ORIGIN | {"file": {"path": "/work/a.sh", "text": text}}})
    assert (job["spec"].get("slurm") is not None, job["warnings"]) == (is_batch, [])


def test_a_job_takes_over_nothing_from_the_job_that_submits_it(bench, launches):
    outer = {"SLURM_JOB_ID": "77", "SLURM_NTASKS": "8", "SLURM_CONF": "/a", "KEPT": "1"}
    script, command = submit(bench, "-J inner", variables=outer), bench.submit(origin=ORIGIN | {"variables": outer})
    assert [launches[script].variables.get(name) for name in outer] == [str(script), None, "/a", "1"]
    assert [launches[command].variables.get(name) for name in outer] == [None, None, "/a", "1"]


def test_exported_values_are_not_shown(bench, launches):
    job_id = submit(bench, "--export=A=hunter2", slurm={"options": {"export": "B=hunter2"}})
    assert "hunter2" not in str(bench.job(job_id))
    assert launches[job_id].variables["B"] == "hunter2"


@pytest.mark.parametrize(
    ("body", "need"),
    [("n=${#a[@]} srun a", "srun"), ("trap 'scontrol requeue 1' USR1", "scontrol"), ("sbatch b", "sbatch"), ("a", "")],
)
def test_an_image_is_asked_for_python_if_the_script_cannot_do_without(bench, launches, monkeypatch, body, need):
    monkeypatch.setattr(bench.backend, "has_built", lambda *_: True)
    argv = launches[submit(bench, "-n1", body=body, environment={"image": "bare"})].argv
    assert argv[[word.endswith("/slurm/start.sh") for word in argv].index(True) + 1] == need
