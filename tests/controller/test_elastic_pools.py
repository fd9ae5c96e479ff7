"""What the controller does with a provisioner, and whose jobs a Slurm pool takes."""

import asyncio

import pytest

from jupyter_deque.controller.fleet.provisioners.base import Machine, Provisioner, ProvisionerError
from jupyter_deque.model.probe import ProbeResult
from tests.controller.conftest import ORIGIN
from tests.controller.fakes import node

POOL = {"slurm": {"pilot_time": "1h", "options": ["-Asecret"]}, "shapes": ["gpus=1,cpus=4,memory=8GiB"], "max_nodes": 1}
TRAVELS = ORIGIN | {"has_folder": False}


class Provider(Provisioner):
    """It outlives a controller."""

    def __init__(self):
        self.machines, self.launched, self.terminated = {}, [], []
        self.lists, self.fails = 0, set()

    def _try(self, verb):
        if verb in self.fails:
            raise ProvisionerError(f"It cannot {verb}.")

    async def launch(self, record, token):
        self.launched.append(record.name)
        self._try("launch")
        self.machines[record.name] = Machine("queued", "It is 9th in line.")

    async def list(self, records):
        self.lists += 1
        self._try("list")
        return {record.name: self.machines.get(record.name, Machine("gone", "It crashed.")) for record in records}

    async def terminate(self, name):
        self._try("terminate")
        self.terminated.append(name)
        self.machines.pop(name, None)


@pytest.fixture
def uni(make_bench, monkeypatch):
    """Ada has the pool `uni`. The controller's own host has no GPU."""
    provider = Provider()
    monkeypatch.setattr("jupyter_deque.controller.parts.Slurm", lambda *_: provider)
    bench = make_bench(node("head", gpus=0), user_pools=True)
    bench.provider = provider
    bench.call("PUT", "pools/uni", POOL)
    return bench


def wait(bench, seconds=0, step_s=1):
    """With the provisioner's calls."""
    for _ in range(int(seconds / step_s) + 3):
        bench.run(lambda: asyncio.sleep(0))
        bench.later(step_s if seconds else 0)


def submit(bench, **spec):
    job_id = bench.submit(origin=TRAVELS, **spec)
    wait(bench)
    return job_id


def start_pilot(bench, left_s=3600):
    name = bench.provider.launched[-1]
    bench.provider.machines[name] = Machine("running", ends_at=bench.clock() + left_s, keeps_files=True)
    wait(bench, 60, 20)
    nodes, pilot = bench.parts.loop.nodes, node(name)
    bench.backend.all = [*bench.backend.all, pilot]
    bench.backend.answers[name] = ProbeResult(account="u123")
    bench.run(lambda: nodes.put(name, nodes.record(name).but(detected=pilot)))
    wait(bench)
    return name


def test_a_queued_pilot_is_waited_for_however_long_and_slurm_is_asked_once_a_minute(uni):
    job_id = submit(uni)
    wait(uni, 60)
    before = uni.provider.lists
    wait(uni, 3600, 10)
    assert 55 <= uni.provider.lists - before <= 61
    assert (len(uni.provider.launched), uni.provider.terminated) == (1, [])
    assert uni.job(job_id)["reason"] == "Waits for pool uni to add a node. It is 9th in line."


def test_a_queued_pilot_that_nobody_waits_for_is_cancelled(uni):
    uni.post(f"jobs/{submit(uni)}/cancel")
    wait(uni, 700, 20)
    assert uni.provider.terminated == uni.provider.launched != []


def test_while_the_list_fails_nothing_is_taken_for_gone_and_it_is_tried_less_and_less(uni):
    job_id = submit(uni)
    uni.provider.fails, uni.provider.machines = {"list"}, {}
    wait(uni, 3600, 10)
    assert (len(uni.provider.launched), uni.provider.terminated, uni.provider.lists < 25) == (1, [], True)
    assert "It cannot list." in uni.job(job_id)["reason"]
    uni.provider.fails = set()
    wait(uni, 340, 10)
    assert (len(uni.provider.launched), len(uni.provider.terminated)) == (2, 1)


@pytest.mark.parametrize("was_launched", [True, False])
def test_a_restart_neither_doubles_a_machine_nor_waits_for_one_that_never_was(uni, was_launched):
    submit(uni)
    if not was_launched:
        uni.provider.machines.clear()
    uni.restart()
    wait(uni, 60, 5)
    assert (len(uni.provider.machines), len(uni.provider.launched)) == (1, 1 if was_launched else 2)


def test_failed_launches_are_cleaned_up_and_back_off(uni):
    uni.provider.fails = {"launch"}
    job_id = submit(uni)
    wait(uni, 600, 5)
    assert 4 <= len(uni.provider.launched) <= 9
    assert uni.provider.terminated == uni.provider.launched
    assert "It cannot launch." in uni.job(job_id)["reason"]


@pytest.mark.parametrize(
    ("spec", "limit"),
    [
        pytest.param({}, "27m", id="the default is half of what a pilot has"),
        pytest.param({"time_limit": "50m"}, "50m", id="one that fits stays"),
        pytest.param({"templates": ["long"]}, "54m", id="a template's is cut"),
        pytest.param({"gpus": 0}, "7d", id="not where another node would do"),
    ],
)
def test_a_time_limit_is_made_to_fit_a_pilot(uni, spec, limit):
    uni.call("PUT", "templates/long", {"spec": {"time_limit": "2d"}})
    assert uni.job(submit(uni, **spec))["spec"]["time_limit"] == limit


def test_no_job_is_let_outlast_its_pilot(uni):
    assert "Use --time 54m" in uni.refusal("POST", "jobs", uni.request(time_limit="1h", origin=TRAVELS))
    job_id = submit(uni)
    assert "would outlast its pilot" in uni.refusal("POST", f"jobs/{job_id}/extend", {"duration": "40m"})
    start_pilot(uni)
    assert uni.state(job_id) == "running"
    assert "would outlast its pilot" in uni.refusal("POST", f"jobs/{job_id}/extend", {"duration": "40m"})
    uni.post(f"jobs/{job_id}/extend", {"duration": "20m"})


def test_a_pilot_takes_only_what_fits_its_remaining_time_and_then_makes_way(uni):
    long, short = submit(uni, time_limit="30m"), submit(uni, time_limit="5m")
    name = start_pilot(uni, left_s=1200)
    assert (uni.state(long), uni.state(short)) == ("pending", "running")
    assert f"{name} has too little time left" in uni.job(long)["reason"]
    uni.end(short)
    wait(uni)
    assert uni.provider.terminated[:1] == [name]


@pytest.mark.parametrize(("state", "is_terminated"), [("ending", False), ("running", False), ("gone", True)])
def test_a_silent_pilot_that_may_have_results_is_kept(uni, state, is_terminated):
    job_id = submit(uni)
    name = start_pilot(uni)
    uni.end(job_id)
    uni.backend.all = [uni.backend.all[0], node(name, state="offline")]
    uni.run(uni.wakeup.nodes_changed)
    uni.provider.machines[name] = Machine(state, keeps_files=state != "gone")
    wait(uni, 1500, 50)
    assert (name in uni.provider.terminated) == is_terminated


def test_an_evicted_job_queues_again_without_a_retry(uni):
    job_id = submit(uni)
    start_pilot(uni)
    uni.end(job_id, "evicted")
    assert uni.outcomes(job_id)[0] == "preempted"
    assert not uni.job(job_id)["ended_at"]


def test_only_its_owners_jobs_and_templates_know_of_a_pool(uni):
    first = submit(uni)
    name = start_pilot(uni)
    uni.end(first)
    assert "no node has a GPU" in uni.refusal("POST", "jobs", uni.request(origin=TRAVELS), user="bob", admin=True)
    assert ["gpu-1" in [t["name"] for t in uni.get("templates", user=u)] for u in ("ada", "bob")] == [True, False]
    whole = {"resources": {"cpus": 64}, "time_limit": "5m"}
    jobs = [submit(uni, user="bob", **whole), submit(uni, user="bob", **whole), submit(uni, **whole)]
    assert [uni.state(job_id) for job_id in jobs] == ["running", "pending", "running"]
    assert uni.backend.task_of(jobs[2])[0] == name
    assert "secret" not in str(uni.get("pools", user="bob"))


def test_a_machine_that_names_a_users_pool_gets_none_of_its_settings(uni):
    uni.backend.all = [*uni.backend.all, node("stray", pool="uni")]
    uni.run(uni.wakeup.nodes_changed)
    uni.settle()
    assert uni.get("nodes/stray")["pool"] == "default"


@pytest.mark.parametrize(
    ("who", "name", "changes", "said"),
    [
        ({"user": "bob"}, "uni", POOL, "is ada's own"),
        ({"user": "bob", "admin": True}, "uni", {"slurm": {"setup": "id"}}, "is ada's own"),
        ({}, "default", POOL, "There is a pool default already"),
        ({}, "other", {"variables": {"A": "b"}}, "Only an admin"),
        ({}, "uni", {"slurm": None, "add_command": "id", "remove_command": "id"}, "gets its nodes from sbatch"),
        ({}, "uni", {"kubernetes": {"in_cluster": True}}, "gets its nodes from sbatch"),
        ({}, "uni", {"max_nodes": 101}, "at most 100 nodes"),
        ({}, "uni", {"slurm": {"ssh": "-oProxyCommand=id"}}, "USER@HOST"),
        ({}, "uni", {"slurm": {"options": ["-t5"]}}, "Use --pilot-time"),
        ({}, "other", POOL | {"slurm": {}}, "slurm.pilot_time: this field is required"),
    ],
)
def test_what_may_not_be_set(uni, who, name, changes, said):
    assert said in uni.refusal("PUT", f"pools/{name}", changes, **who)


def test_users_add_no_pool_until_an_admin_allows_it(bench):
    assert "`user_pools`" in bench.refusal("PUT", "pools/uni", POOL)


def test_deleting_a_pool_cancels_its_pilots_or_says_why_not(uni):
    submit(uni)
    assert "Only an admin" in uni.refusal("DELETE", "pools/uni", user="bob")
    uni.provider.fails = {"terminate"}
    assert "add --force" in uni.refusal("DELETE", "pools/uni")
    uni.provider.fails = set()
    uni.call("DELETE", "pools/uni")
    assert (uni.provider.machines, uni.get("tokens", admin=True)) == ({}, [])


@pytest.mark.parametrize(("change", "is_kept"), [({"setup": "module load new"}, False), ({"pilot_time": "2h"}, True)])
def test_a_pilot_with_old_settings_ends_its_jobs_and_takes_no_more(uni, change, is_kept):
    first = submit(uni)
    name = start_pilot(uni)
    uni.call("PUT", "pools/uni", {"slurm": change})
    second = submit(uni, time_limit="5m")
    assert (uni.state(first), uni.provider.terminated) == ("running", [])
    uni.provider.fails = {"terminate"}
    uni.end(first)
    wait(uni, 5)
    assert uni.state(second) == ("running" if is_kept else "pending")
    uni.provider.fails = set()
    wait(uni, 60, 5)
    assert uni.provider.terminated == ([] if is_kept else [name])


def test_no_pilot_is_added_while_one_is_connecting_again(uni):
    first = submit(uni)
    name = start_pilot(uni)
    uni.end(first)
    uni.call("PUT", "pools/uni", {"max_nodes": 2})
    uni.backend.all = [uni.backend.all[0], node(name, state="offline")]
    uni.run(uni.wakeup.nodes_changed)
    submit(uni)
    wait(uni, 20)
    assert uni.provider.launched == [name]
    wait(uni, 20)
    assert len(uni.provider.launched) == 2


@pytest.mark.parametrize(
    ("options", "nodes", "cpus"), [({"exclusive": ""}, 1, 4), ({"ntasks": "6"}, 2, 3)], ids=["exclusive", "tasks"]
)
def test_a_batch_script_is_fitted_to_its_owners_pool(uni, options, nodes, cpus):
    uni.call("PUT", "pools/uni", {"max_nodes": 2})
    spec = uni.job(submit(uni, slurm={"options": options}, placement={"pool": "uni"}, resources={}))["spec"]
    assert (spec["distributed"]["nodes"], spec["resources"]["cpus"]) == (nodes, cpus)
