"""Services, with a gateway, an app and a clock that the tests play."""

import pytest

from jupyter_deque.controller.apps.gateway import Gateway
from jupyter_deque.controller.job_sets.service import DRAIN_S
from jupyter_deque.controller.store import backup
from jupyter_deque.protocol.apps import Open, Traffic
from tests.controller.fakes import node

IDLE_S = 600


@pytest.fixture(autouse=True)
def _no_port(monkeypatch):
    async def url_of(self, user, name):
        return f"http://gateway/{user}/{name}/"

    monkeypatch.setattr(Gateway, "url_of", url_of)


class Demo:
    """A service of ada's. Its gateway takes up each route at once, unless `is_deaf`."""

    def __init__(self, bench, **spec):
        self.bench, self.open, self.held, self.is_deaf = bench, {}, 0, False
        self.id = int(self.up(**spec)["id"][1:])

    @property
    def services(self):
        return self.bench.parts.api.routes["services"][0][1].services

    @property
    def route(self):
        return self.services.replicas.routes.by_id.get(self.id)

    @property
    def targets(self):
        return [target.job for target in self.route.targets]

    def up(self, query="", **spec):
        return self.bench.post(f"services?name=demo{query}", self.bench.request(**spec))

    def show(self, **how):
        return self.bench.get("services/ada/demo", **how)

    def replicas(self):
        return {one["job"]: one["state"] for one in self.show()["replicas"]}

    def tell(self, **news):
        """As the gateway does, until the route stays as it is."""
        told = None
        while self.route and told != (told := self.route.serial) and not self.is_deaf:
            at_once = self.held + sum(map(sum, self.open.values()))
            traffic = Traffic(serial=told, open=self.open, held=self.held, **{"concurrency": at_once} | news)
            self.services.replicas.routes.hear(self.id, traffic)
            self.bench.settle()

    def request(self):
        self.tell(active_at=self.bench.clock.now)

    def later(self, seconds):
        self.bench.later(seconds)
        self.tell()

    def ready(self, *job_ids):
        for job_id in job_ids:
            self.bench.backend.say(self.bench.backend.task_of(job_id), is_ready=True)
        self.bench.settle()
        self.tell()
        return self

    def crash(self, job_id):
        self.bench.end(job_id, 1)
        self.tell()


def free_gpus(bench):
    return sum(gpu["state"] == "free" for gpu in bench.get("gpus"))


def test_requests_go_only_to_a_replica_that_is_ready(bench):
    demo = Demo(bench)
    assert (demo.show()["state"], demo.targets, demo.route.wait.reason) == ("starting", [], "It is starting.")
    demo.ready(1)
    assert (demo.show()["state"], demo.targets, demo.route.wait) == ("ready", [1], None)
    assert (bench.job(1)["name"], bench.job(1)["sweep"]) == ("demo", 1)


@pytest.mark.parametrize(("refusal", "asleep", "woken"), [(None, "suspended", 1), ("it is in a pod", "culled", 2)])
def test_an_idle_service_gives_its_gpu_back_and_a_request_wakes_it(bench, refusal, asleep, woken):
    bench.backend.refuses = {"1": refusal}
    demo = Demo(bench).ready(1)
    demo.later(IDLE_S - 1)
    demo.request()
    demo.later(IDLE_S - 1)
    assert demo.targets == [1]
    demo.later(2)
    assert (bench.state(1), demo.show()["state"], free_gpus(bench)) == (asleep, "asleep", 1)
    demo.held = 1
    demo.tell()
    assert demo.ready(woken).targets == [woken]


def test_it_does_not_sleep_on_a_request_that_the_gateway_has_yet_to_tell_of(bench):
    demo = Demo(bench).ready(1)
    demo.is_deaf = True
    demo.later(IDLE_S + 1)
    assert (demo.targets, bench.state(1)) == ([], "running")
    demo.is_deaf, demo.open = False, {1: Open(requests=1)}
    demo.later(10 * IDLE_S)
    assert (demo.targets, bench.state(1)) == ([1], "running")


def test_a_model_that_loads_for_longer_than_the_idle_timeout_is_not_stopped(bench):
    demo = Demo(bench)
    demo.later(IDLE_S + 100)
    demo.ready(1).later(IDLE_S - 1)
    assert demo.targets == [1]


def test_a_visitor_is_told_why_it_cannot_wake_and_by_when(bench):
    demo = Demo(bench).ready(1)
    demo.later(IDLE_S + 1)
    other = bench.submit(user="bob", time_limit="1h")
    demo.held = 1
    demo.tell()
    assert (demo.show()["state"], "GPU" in demo.route.wait.reason) == ("waking", True)
    assert demo.route.wait.ready_at == pytest.approx(bench.clock.now + 3600, abs=60)
    bench.end(other)
    assert demo.targets == [1]


def test_a_sleeper_whose_node_is_taken_is_replaced_elsewhere(make_bench):
    bench = make_bench(node("one"), node("two"))
    demo = Demo(bench).ready(1)
    demo.later(IDLE_S + 1)
    taken, free = sorted(
        (bench.submit(user="bob") for _ in range(2)), key=lambda job_id: node_of(bench, job_id) != node_of(bench, 1)
    )
    bench.end(free)
    demo.held = 1
    demo.tell()
    demo.later(6)
    assert demo.ready(4).targets == [4]
    bench.end(taken)
    assert demo.replicas() == {1: "suspended", 4: "ready"}


def node_of(bench, job_id):
    return bench.job(job_id)["attempts"][-1]["tasks"][0]["node"]


@pytest.mark.parametrize(
    ("replicas", "at_once", "wanted"),
    [("0..4", 4, 1), ("0..4", 5, 2), ("0..4", 12, 3), ("0..4", 100, 4), ("2..4", 1, 2), ("2", 100, 2)],
)
def test_replicas_follow_the_load_between_the_bounds(make_bench, replicas, at_once, wanted):
    demo = Demo(make_bench(node("one", 8)), service={"replicas": replicas}).ready(1)
    demo.open = {1: Open(requests=at_once)}
    for _ in range(5):
        demo.later(1)
    assert len(demo.replicas()) == wanted


def test_they_fall_back_a_minute_after_the_load_and_a_spike_adds_none(make_bench):
    demo = Demo(make_bench(node("one", 8)), service={"replicas": "1..3"}).ready(1)
    demo.tell(concurrency=10)
    demo.later(0.5)
    demo.later(5)
    assert demo.replicas() == {1: "ready"}
    demo.open = {1: Open(requests=8)}
    demo.tell()
    demo.later(4)
    demo.ready(2).open = {}
    demo.tell()
    demo.later(5)
    demo.later(50)
    assert demo.targets == [1, 2]
    demo.later(15)
    assert demo.replicas() == {1: "ready", 2: "suspended"}
    demo.later(100 * IDLE_S)
    assert demo.targets == [1]


def test_one_that_dies_is_replaced_with_back_off_and_a_crash_loop_says_so(bench):
    demo = Demo(bench, service={"replicas": "1"}).ready(1)
    for job_id, pause_s in ((1, 2), (2, 4), (3, 8)):
        folder = bench.parts.api.routes["services"][0][1].views.folders.of(job_id)
        folder.append_to_log(b"loading\nOSError: no weights\n")
        demo.crash(job_id)
        demo.later(pause_s - 0.5)
        assert (demo.replicas(), demo.route.wait.is_hopeless) == ({}, job_id == 3)
        demo.later(0.5)
        assert demo.replicas() == {job_id + 1: "starting"}
    shown = demo.show()
    assert (shown["state"], shown["log_job"], shown["log_tail"]) == ("failing", 3, "loading\nOSError: no weights")
    assert shown["reason"].startswith("It has failed 3 times in a row. Job 3: Exited with code 1.")
    demo.ready(4).later(61)
    assert (demo.show()["state"], demo.show()["failure"]) == ("ready", None)


def test_a_broken_service_that_nobody_asks_for_is_not_tried_for_ever(bench):
    demo = Demo(bench)
    demo.crash(1)
    demo.later(IDLE_S + 1)
    assert (demo.replicas(), demo.show()["state"]) == ({}, "failing")
    demo.request()
    assert demo.replicas() == {2: "starting"}


def test_a_cancelled_replica_is_replaced_at_once(bench):
    demo = Demo(bench).ready(1)
    bench.post("jobs/1/cancel")
    assert (demo.replicas(), demo.show()["failure"]) == ({2: "starting"}, None)


def test_a_silent_node_gets_no_requests_and_its_replica_is_replaced(make_bench):
    bench = make_bench(node("one"), node("two"))
    demo = Demo(bench, service={"replicas": "1"}).ready(1)
    bench.backend.obeys_stops = False
    bench.backend.all = [
        one.but(state="offline") if one.name == node_of(bench, 1) else one for one in bench.backend.all
    ]
    bench.wakeup.nodes_changed()
    demo.later(1)
    assert (demo.targets, "not answering" in demo.route.wait.reason) == ([], True)
    demo.later(61)
    assert demo.ready(2).targets == [2]


def test_it_renews_across_its_time_limit_with_no_gap(make_bench):
    bench = make_bench(node("one", 2))
    demo = Demo(bench, service={"replicas": "1"}, time_limit="1h").ready(1)
    demo.open = {1: Open(requests=1)}
    demo.later(3301)
    assert (demo.targets, demo.replicas()) == ([1], {1: "ready", 2: "starting"})
    assert (demo.ready(2).targets, demo.replicas()) == ([2], {1: "draining", 2: "ready"})
    demo.open = {}
    demo.tell()
    assert bench.state(1) == "succeeded"


def test_with_no_room_it_serves_until_its_limit_nears(bench):
    demo = Demo(bench, service={"replicas": "1"}, time_limit="1h").ready(1)
    demo.later(3539)
    assert (demo.targets, demo.replicas()) == ([1], {1: "ready", 2: "waiting"})
    demo.later(2)
    assert (bench.state(1), demo.replicas()) == ("succeeded", {2: "starting"})


def test_renewing_does_not_keep_an_idle_service_awake(make_bench):
    demo = Demo(make_bench(node("one", 2)), time_limit="4m").ready(1)
    for _ in range(12):
        demo.later(60)
        demo.ready(*(job for job, state in demo.replicas().items() if state == "starting"))
    assert (demo.show()["state"], free_gpus(demo.bench)) == ("asleep", 2)


def test_an_update_is_ready_before_the_old_version_goes_and_that_finishes_its_requests(make_bench):
    bench = make_bench(node("one", 2))
    demo = Demo(bench).ready(1)
    demo.open = {1: Open(requests=1)}
    answer = demo.up(command="new")
    assert (answer["state"], answer["version"], answer["warnings"], demo.targets) == ("updating", 1, [], [1])
    demo.ready(2).later(DRAIN_S - 1)
    assert (demo.targets, demo.show()["version"], bench.state(1)) == ([2], 2, "running")
    demo.later(2)
    assert bench.job(1)["reason"] == "Version 2 took its place."


def test_an_update_that_fails_leaves_the_old_version_which_can_still_start_replicas(make_bench):
    bench = make_bench(node("one", 2))
    demo = Demo(bench, command="old").ready(1)
    demo.up(command="new")
    demo.crash(2)
    assert (demo.targets, demo.show()["state"]) == ([1], "ready")
    assert demo.show()["reason"].startswith("Version 2 did not get ready, so version 1 goes on. Job 2: Exited")
    bench.post("jobs/1/cancel")
    assert bench.job(3)["spec"]["command"] == "old"


@pytest.mark.parametrize("limit", ["one GPU", "a quota"])
def test_on_a_full_pool_an_update_says_that_it_stops_first_and_falls_back(make_bench, limit):
    bench = make_bench(node("one", 1 if limit == "one GPU" else 2))
    bench.call("PUT", "queues/default", {"max_gpus_per_user": 1 if limit == "a quota" else None}, admin=True)
    demo = Demo(bench, command="old").ready(1)
    demo.open = {1: Open(requests=1)}
    demo.tell()
    assert "must stop first" in demo.up(command="new")["warnings"][0]
    demo.later(60)
    assert (demo.targets, bench.state(1), demo.route.wait.is_hopeless) == ([], "running", False)
    demo.open = {}
    demo.tell()
    assert bench.state(2) == "running"
    demo.crash(2)
    (job_id,) = demo.replicas()
    assert (demo.ready(job_id).targets, bench.job(job_id)["spec"]["command"]) == ([job_id], "old")


def test_it_does_not_stop_first_if_other_work_would_take_the_gpu(bench):
    demo = Demo(bench).ready(1)
    bench.submit(user="bob")
    assert demo.up(command="new")["warnings"] == []
    demo.later(10)
    assert (demo.targets, demo.replicas()) == ([1], {1: "ready", 3: "waiting"})


def test_an_update_does_not_wait_behind_the_old_versions_replicas(bench):
    demo = Demo(bench, service={"replicas": "3"}).ready(1)
    assert "must stop first" in demo.up(command="new")["warnings"][0]
    demo.later(3)
    demo.later(3)
    assert (bench.state(4), bench.job(4)["spec"]["command"]) == ("running", "new")
    assert demo.ready(4).targets == [4]


def test_on_a_full_pool_several_replicas_are_updated_in_turn(make_bench):
    demo = Demo(make_bench(node("one", 3)), service={"replicas": "3"}).ready(1, 2, 3)
    demo.up(command="new")
    for _ in range(4):
        demo.later(3)
        assert len(demo.targets) >= 2
        demo.ready(*(job for job, state in demo.replicas().items() if state == "starting"))
    assert [(one["version"], one["state"]) for one in demo.show()["replicas"]] == [(2, "ready")] * 3


def test_an_update_keeps_the_audience_and_the_size_unless_it_names_them(make_bench):
    demo = Demo(make_bench(node("one", 8)), service={"allow": "@lab", "replicas": "1..2"})
    assert [demo.up()[field] for field in ("allow", "max_replicas")] == [["@lab"], 2]
    assert [demo.up(service={"allow": []})[field] for field in ("allow", "max_replicas")] == [[], 2]
    assert "had a GPU" in demo.up(gpus=0)["warnings"][0]


def test_it_carries_on_after_a_restart_in_the_middle_of_an_update(make_bench):
    bench = make_bench(node("one", 2))
    demo = Demo(bench).ready(1)
    demo.later(IDLE_S - 1)
    demo.up(command="new")
    bench.restart()
    bench.wakeup.tasks_changed(*bench.backend.said)
    demo.later(IDLE_S - 1)
    assert demo.targets == [1]
    assert (demo.ready(2).targets, bench.rows("jobs")) == ([2], 2)


def test_asleep_with_no_job_left_it_outlasts_a_restart_with_its_credentials(bench):
    bench.backend.refuses = {"1": "it is in a pod"}
    origin = bench.request()["origin"] | {"variables": {"HF_TOKEN": "hunter2hunter2"}}
    demo = Demo(bench, origin=origin).ready(1)
    demo.later(IDLE_S + 1)
    bench.call("DELETE", "jobs/1")
    bench.restart()
    assert (demo.show()["state"], demo.replicas()) == ("asleep", {})
    demo.request()
    assert bench.backend.launches["2"].variables["HF_TOKEN"] == "hunter2hunter2"
    bench.call("DELETE", "services/demo")
    assert (bench.rows("credentials"), demo.route, bench.state(2), bench.get("services")) == (0, None, "cancelled", [])


def test_as_a_job_set_it_can_be_moved_held_and_cancelled(bench):
    bench.call("PUT", "queues/other", {}, admin=True)
    bench.backend.refuses = {"1": "it is in a pod"}
    demo = Demo(bench, queue="other").ready(1)
    demo.later(IDLE_S + 1)
    assert "has 1 service" in bench.refusal("DELETE", "queues/other", admin=True)
    bench.call("DELETE", "queues/other?move_to=default", admin=True)
    bench.post("sweeps/s1/hold")
    demo.request()
    assert (bench.job(2)["queue"], bench.job(2)["held"]) == ("default", True)
    assert (bench.get("sweeps"), bench.get("sweeps?ids=1")[0]["ended"]) == ([], False)
    assert "deque service down demo" in bench.refusal("DELETE", "sweeps/s1")
    assert bench.post("sweeps/s1/cancel")["kind"] == "service"
    assert (bench.get("services"), demo.route) == ([], None)


def test_a_folded_list_skips_no_job_between_replicas(bench):
    Demo(bench).ready(1)
    between = bench.submit(gpus=0)
    bench.post("jobs/1/cancel")
    assert between in [job["id"] for job in bench.get("jobs?fold=1&all=1&before=3")]
    assert [job["id"] for job in bench.get("jobs?fold=1&all=1&limit=2")] == [3, 2]


def test_it_starts_no_replica_once_its_owner_has_lost_the_queue(bench):
    demo = Demo(bench).ready(1)
    demo.later(IDLE_S + 1)
    bench.call("PUT", "queues/default", {"users": ["bob"]}, admin=True)
    bench.run(demo.services.check_rights)
    demo.request()
    assert (bench.state(1), demo.route.wait.is_hopeless) == ("suspended", True)
    assert "not open to ada" in demo.show()["reason"]


def test_a_restored_backup_holds_no_replica(bench):
    bench.submit(user="bob")
    demo = Demo(bench)
    backup._hold_all(bench.database, demo.services.jobs)
    assert (bench.job(1)["held"], bench.job(2)["held"]) == (False, False)


def test_a_colleague_sees_how_it_is_and_nothing_of_what_it_runs(bench):
    demo = Demo(bench, command="serve --key hunter2", service={"allow": "@lab"})
    demo.crash(1)
    assert bench.get("services", user="eve") == []
    shown = demo.show(user="bob", groups=["lab"])
    assert (shown["state"], "hunter2" in str(shown), "code 1" in str(shown)) == ("failing", False, False)


@pytest.mark.parametrize(
    ("method", "target", "body", "who", "said"),
    [
        ("POST", "services/ada/demo/tokens", None, {"user": "root", "admin": True}, "only they can"),
        ("PATCH", "services/ada/demo", {"allow": "root"}, {"user": "root", "admin": True}, "only they can"),
        ("DELETE", "services/ada/demo", None, {"user": "bob"}, "is ada's"),
        ("PATCH", "services/demo", {"replicas": "3..1"}, {}, "Write 1..3"),
        ("PATCH", "services/demo", {"replicas": "0"}, {}, "write 0..1"),
        ("PATCH", "services/demo", {"replicas": "1-3"}, {}, "like 2, or 0..4"),
        ("DELETE", "services/demo/tokens/none", None, {}, "has no token"),
        ("POST", "jobs/1/rerun", {}, {}, "is a replica"),
        ("POST", "sweeps/s1/rerun", {}, {}, "is a service"),
        ("POST", "jobs", {"kind": "service"}, {}, "starts its own replicas"),
        ("POST", "jobs", {"after": ["s1"]}, {}, "is a service"),
        ("POST", "services?name=demo&replace=false", {}, {}, "already"),
    ],
)
def test_refusals(bench, method, target, body, who, said):
    Demo(bench, service={"allow": "bob"})
    is_submission = target == "jobs" or "?" in target
    assert said in bench.refusal(method, target, bench.request(**body) if is_submission else body, **who)
