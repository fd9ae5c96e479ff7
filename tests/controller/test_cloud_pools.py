"""Who spends money in a cloud pool, what is launched for them, and what that costs."""

import pytest

from jupyter_deque.controller.fleet.provisioners.base import ProvisionerError
from jupyter_deque.controller.fleet.provisioners.cloud.api import Instance, NoCapacity, OverQuota, Unanswered
from tests.controller.cloud import POOL, TRAVELS, World
from tests.controller.fakes import node

GCP = POOL | {"region": "us-central1", "cloud": POOL["cloud"] | {"provider": "gcp", "project": "lab"}}


@pytest.fixture
def lab(monkeypatch, make_bench):
    """With one GPU of its own."""
    return World(monkeypatch, make_bench, node("head"))


@pytest.fixture
def laptop(monkeypatch, make_bench):
    return World(monkeypatch, make_bench, node("head", gpus=0))


def tried(world):
    return [(order.instance_type, order.zone) for order in world.api.orders]


def trouble(world):
    return world.bench.parts.loop.scaler.health._provisioning_trouble.get("cloud", "")


def test_a_job_spills_over_only_if_it_asks_to_and_the_lab_is_full(lab):
    first = lab.submit("gpu-1", "cloud-gpu-1")
    plain = lab.submit("gpu-1")
    lab.wait(120)
    assert (lab.bench.backend.task_of(first)[0], tried(lab)) == ("head", [])
    spilled = lab.submit("gpu-1", "cloud-gpu-1")
    assert (lab.bench.job(spilled)["template"], lab.bench.state(spilled)) == ("cloud-gpu-1", "running")
    lab.bench.end(spilled)
    lab.wait(700)
    assert (lab.bench.state(plain), lab.live(), len(tried(lab))) == ("pending", [], 1)


@pytest.mark.parametrize(
    ("spec", "kind"),
    [
        ({"templates": ["cloud-gpu-1"]}, "small"),
        ({"templates": ["cloud-gpu-2"]}, "big"),
        ({"templates": ["cloud-large"]}, "large"),
        ({"templates": ["cloud-cpu-small"]}, "small"),
        ({"placement": {"provider": "aws"}, "resources": {"gpu_model": "l4"}}, "large"),
        ({"placement": {"pool": "cloud"}, "resources": {"gpu_memory": "16GB"}}, "small"),
        ({"placement": {"pool": "cloud"}, "resources": {"gpu_memory": "16GiB"}}, "large"),
        ({"placement": {"pool": "cloud"}, "resources": {"memory": "15GiB"}}, "large"),
    ],
)
def test_the_smallest_that_fits_is_launched(laptop, spec, kind):
    job_id = laptop.submit(**spec)
    assert (tried(laptop), laptop.bench.state(job_id)) == ([(kind, "a")], "running")


def test_each_of_several_jobs_gets_the_smallest(laptop):
    laptop.submit("cloud-gpu-1", command="echo {n}", sweep={"n": "1..5"})
    assert tried(laptop) == [("small", "a")] * 2


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"resources": {"gpus": 1}}, "To use it, add --pool cloud"),
        ({"resources": {"gpus": 1}, "placement": {"region": "us-east-1"}}, "add --pool cloud"),
        ({"placement": {"instance_type": "small"}}, "add --pool cloud"),
        ({"resources": {"gpus": 9}}, "only the cloud pool cloud has GPUs"),
        ({"templates": ["gpu-1"]}, 'as "cloud-gpu-1"'),
    ],
)
def test_a_plain_request_that_only_the_cloud_could_serve_is_refused(laptop, spec, said):
    assert said in laptop.bench.refusal("POST", "jobs", {"command": "true", "origin": TRAVELS} | spec)


def test_no_capacity_means_the_next_zone_and_then_the_next_type_that_fits(laptop):
    full = [("small", "a"), ("small", "b"), ("large", "a")]
    laptop.api.refusals = dict.fromkeys(full, NoCapacity("Sold out."))
    job_id = laptop.submit("cloud-gpu-1")
    laptop.wait()
    assert (tried(laptop), laptop.bench.state(job_id)) == ([*full, ("large", "b")], "running")
    bound = laptop.submit("cloud-small")
    assert "No zone of us-east-1 has a small free" in laptop.bench.job(bound)["reason"]
    laptop.api.refusals = {}
    laptop.wait(320)
    assert (laptop.bench.state(bound), trouble(laptop)) == ("running", "")


@pytest.mark.parametrize("refusal", [OverQuota("Ask for more."), ProvisionerError("Allow ec2:RunInstances.")])
def test_a_quota_or_a_permission_is_named_to_the_job_and_in_the_health(lab, refusal):
    lab.api.refusals = {("small", "a"): refusal}
    lab.submit("gpu-1")
    job_id = lab.submit("gpu-1", "cloud-small")
    lab.wait(1000)
    assert refusal.message in lab.bench.job(job_id)["reason"]
    assert refusal.message in trouble(lab)
    assert set(tried(lab)) == {("small", "a")}
    assert len(tried(lab)) < 12


def test_a_launch_that_got_no_answer_is_settled_before_another_is_tried(laptop):
    laptop.api.refusals = {("small", "a"): Unanswered("No answer.")}
    job_id = laptop.submit("cloud-gpu-1")
    laptop.api.refusals = {}
    laptop.wait(200)
    (order,) = set(laptop.api.orders)
    assert "is not listed yet" in laptop.bench.job(job_id)["reason"]
    laptop.api.launch(order)
    laptop.wait(80)
    assert (laptop.bench.state(job_id), set(laptop.api.orders)) == ("running", {order})


def test_a_stray_is_ended_though_the_pool_has_no_node(laptop):
    laptop.api.machines["i-x"] = Instance("i-x", "cloud-123456", "a", "stopped")
    laptop.wait(80)
    assert laptop.live() == []


def test_a_machine_that_stopped_with_results_is_started_for_them_and_then_ended(laptop):
    job_id = laptop.submit("cloud-gpu-1")
    laptop.api.set(laptop.live()[0], "stopped")
    laptop.step(0)
    laptop.crash()
    laptop.wait(60)
    assert ([one.state for one in laptop.live()], laptop.bench.state(job_id)) == (["running"], "running")
    laptop.bench.end(job_id)
    laptop.wait()
    assert laptop.live() == []


def test_one_that_never_hands_them_over_is_left_stopped_for_an_admin(laptop):
    laptop.submit("cloud-gpu-1")
    laptop.joins, starts = False, 0
    for _ in range(6):
        starts += laptop.live()[0].state == "running"
        laptop.api.set(laptop.live()[0], "stopped")
        laptop.wait(80)
    (machine,) = laptop.live()
    assert (machine.state, starts) == ("stopped", 4)
    assert f"deque node remove {machine.node} --force" in trouble(laptop)
    laptop.bench.run(lambda: laptop.bench.parts.loop.scaler.membership.remove(machine.node, force=True))
    assert laptop.nodes.record(machine.node).machine == machine.id


def test_a_machine_can_be_removed_before_it_has_joined(laptop):
    laptop.joins = False
    request = {"command": "true", "origin": TRAVELS, "templates": ["cloud-gpu-1"]}
    assert "pool cloud to rent" in laptop.bench.post("previews", request)["reason"]
    job_id = laptop.submit("cloud-gpu-1")
    assert f"job {job_id}. Cancel" in laptop.bench.refusal("DELETE", "pools/cloud", admin=True)
    laptop.bench.post(f"jobs/{job_id}/cancel")
    (machine,) = laptop.live()
    laptop.bench.call("DELETE", f"nodes/{machine.node}", admin=True)
    laptop.wait()
    assert (laptop.live(), trouble(laptop)) == ([], "")


def test_a_silent_machine_that_had_nothing_left_goes_when_idle(laptop):
    laptop.bench.end(laptop.submit("cloud-gpu-1"))
    laptop.joins = False
    laptop.wait(700)
    assert laptop.live() == []


def test_a_type_whose_machine_lacks_its_gpu_is_not_bought_again_and_again(laptop):
    laptop.short_of_gpus = True
    job_id = laptop.submit("cloud-small")
    laptop.wait(3000, 60)
    assert (len(tried(laptop)), laptop.live()) == (1, [])
    assert "has 0 of the 1 T4 GPU that its type promises" in laptop.bench.job(job_id)["reason"]


def test_a_job_starts_only_if_its_time_limit_fits_the_node_hours_that_are_left(laptop):
    laptop.change(max_node_hours=3, prices="small=2")
    endless = laptop.submit("cloud-small")
    assert (tried(laptop), "7d does not fit the 3.0 node-hours" in laptop.bench.job(endless)["reason"]) == ([], True)
    first = laptop.submit("cloud-small", time_limit="2h", command="echo {n}", sweep={"n": "1..2"})
    short = laptop.submit("cloud-small", time_limit="30m")
    laptop.crash()
    laptop.wait(600, 100)
    assert [laptop.bench.state(job) for job in (first, first + 1, short)] == ["running", "pending", "running"]
    assert (len(tried(laptop)), "2h does not fit" in laptop.bench.job(first + 1)["reason"]) == (2, True)
    assert "too few node-hours" in laptop.bench.refusal("POST", f"jobs/{first}/extend", {"duration": "1h"})
    for job in (first, short):
        laptop.bench.end(job)
    laptop.wait()
    assert laptop.bench.state(first + 1) == "running"
    laptop.bench.end(first + 1)
    laptop.wait(3600, 600)
    pool = laptop.bench.get("pools/cloud")
    assert (laptop.live(), pool["cost"]) == ([], pytest.approx(2 * pool["node_hours"], abs=0.001))
    laptop.change(max_node_hours=0.1)
    assert "has used its 0.1 node-hours" in laptop.bench.job(endless)["reason"]
    laptop.change(max_node_hours=200)
    assert laptop.bench.state(endless) == "running"


def test_neither_idle_machines_nor_jobs_that_start_together_pass_the_cap(laptop):
    warm = laptop.submit("cloud-small", time_limit="1m", command="echo {n}", sweep={"n": "1..2"})
    laptop.change(max_node_hours=2.1)
    laptop.bench.end(warm)
    laptop.bench.end(warm + 1)
    first = laptop.submit("cloud-small", time_limit="2h", command="echo {n}", sweep={"n": "1..2"})
    assert ([laptop.bench.state(first + n) for n in (0, 1)], len(laptop.live())) == (["running", "pending"], 2)
    laptop.wait(400, 20)
    assert len(laptop.live()) == 1


def test_a_job_costs_its_share_of_its_machine(laptop):
    laptop.change(prices={"big": 8})
    job_id = laptop.submit("cloud-gpu-2")
    laptop.wait(1800, 600)
    laptop.bench.end(job_id)
    assert laptop.bench.job(job_id)["cost"] == pytest.approx(2, abs=0.01)
    assert laptop.bench.get("usage")[0]["cost"] == pytest.approx(2, abs=0.01)


def test_no_job_is_let_outlast_the_time_after_which_gcp_stops_its_machine(monkeypatch, make_bench):
    world = World(monkeypatch, make_bench, node("head", gpus=0), pool=GCP)
    long = {"command": "true", "origin": TRAVELS, "templates": ["cloud-gpu-1"], "time_limit": "15d"}
    assert "a longer --max-lifetime" in world.bench.refusal("POST", "jobs", long)
    job_id = world.submit("cloud-gpu-1")
    assert (world.bench.state(job_id), world.bench.job(job_id)["spec"]["time_limit"]) == ("running", "7d")
    assert "outlast its machine" in world.bench.refusal("POST", f"jobs/{job_id}/extend", {"duration": "8d"})


@pytest.mark.parametrize(("change", "is_kept"), [({"machine_image": "new"}, False), ({"prices": "small=1"}, True)])
def test_a_machine_with_old_settings_ends_its_job_and_takes_no_more(laptop, change, is_kept):
    job_id = laptop.submit("cloud-gpu-1")
    laptop.change(**change)
    assert (laptop.bench.state(job_id), len(laptop.live())) == ("running", 1)
    laptop.bench.end(job_id)
    laptop.wait()
    assert bool(laptop.live()) == is_kept


def test_deleting_the_pool_ends_its_machines_and_removes_its_firewall(laptop):
    job_id = laptop.submit("cloud-gpu-1")
    assert "add --force" in laptop.bench.refusal("DELETE", "pools/cloud", admin=True)
    laptop.bench.end(job_id)
    laptop.api.machines["i-x"] = Instance("i-x", "cloud-123456", "a", "running")
    laptop.bench.backend.why_not_removable = lambda name: laptop.bench.backend.all.pop() and None
    laptop.bench.call("DELETE", "pools/cloud", admin=True)
    assert (laptop.live(), laptop.api.has_firewall) == ([], False)


@pytest.mark.parametrize(
    ("name", "changes", "said"),
    [
        ("other", POOL | {"max_nodes": 0}, "Add --max-nodes"),
        ("other", POOL | {"region": "us-east1"}, "--region us-east-1"),
        ("other", POOL | {"region": "us-east-1a"}, "not a zone"),
        ("other", POOL | {"cloud": {"provider": "aws"}}, "instance_types: this field is required"),
        ("other", GCP | {"cloud": POOL["cloud"] | {"provider": "gcp"}}, "Add --project"),
        ("Other_1", POOL, "small letters"),
        ("default", POOL, "There is a pool default already"),
        ("cloud", {"region": "us-west-2"}, "would lose sight of its machines"),
        ("cloud", {"shapes": ["cpus=1,memory=1GiB"]}, "Leave out --shape"),
        ("cloud", {"add_command": "id"}, "gets its nodes from its provider"),
        ("cloud", {"cloud": {"prices": {"huge": 1}}}, "is not one of --instance-type"),
        ("cloud", {"cloud": {"prices": "1"}}, "TYPE=PRICE"),
    ],
)
def test_what_may_not_be_set(laptop, name, changes, said):
    assert said in laptop.bench.refusal("PUT", f"pools/{name}", changes, admin=True)


def test_only_an_admin_spends_the_controllers_credentials(make_bench):
    bench = make_bench(user_pools=True)
    assert "Only an admin" in bench.refusal("PUT", "pools/mine", POOL | {"slurm": {"pilot_time": "1h"}})
