"""What runs where the controller no longer looks: on a removed node, or from before a restore."""

import shutil
import time
from contextlib import closing

import pytest

from jupyter_deque import Client
from jupyter_deque.client.connection import Connection
from jupyter_deque.controller.fleet.lost_attempts import LostAttempt
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.named import NamedRepository
from jupyter_deque.model.errors import Conflict, Unauthenticated
from tests.support import Deque, alive, wait_for
from tests.support.team import team

pytestmark = pytest.mark.slow
ONE_GPU = ("--gpu-ids", "0", "--cpus", "4")


def submit_with_a_retry(deque):
    """Its first attempt ignores SIGTERM until the gate opens, and its second fails if the first still runs."""
    lock = deque.work / "lock"
    first = f"trap '' TERM; exec 9>{lock}; flock 9; echo pid $$ up; {deque.gate('first')}"
    job_id = deque.submit(
        "--retries", 1, "--grace", "1h", "--", f"[ $DEQUE_ATTEMPT = 1 ] || exec flock -n {lock} true; {first}"
    )
    deque.until_logged(job_id, " up")
    return job_id, int(deque.log(job_id).split()[-2])


@pytest.fixture
def lab(idle):
    idle.configure(retry_backoff="0.01s")
    with team(idle, apart=False) as lab:
        yield lab


def join_with_own_token(lab, name):
    """As after `deque node add`."""
    shared, lab.token = lab.token, lab.deque.api("POST", "invitations", {"node": name})["token"]
    try:
        return lab.agent(name, *ONE_GPU), lab.token
    finally:
        lab.token = shared


def test_an_offline_node_keeps_its_job_unless_told_and_the_retry_waits_for_its_agent(idle, lab):
    one, token = join_with_own_token(lab, "one")
    job_id, pid = submit_with_a_retry(idle)
    lab.agent("two", *ONE_GPU)
    one.kill()
    one.until("offline")
    said = idle.refused("node", "remove", "one")
    assert ("but that job goes on" in said, "--force to lose the job." in said) == (True, True)
    with pytest.raises(Conflict, match="runs 1 job"):
        Client(idle.api("GET", "status")["url"]).remove_node("one")
    assert (idle.job(job_id)["state"], one.node()["jobs"]) == ("running", [job_id])  # for which the panel has its box

    idle("node", "remove", "one", "--force")
    lab.restart_controller()
    lab.agents["two"].until("online")
    idle.succeed("--", "true")
    job = idle.job(job_id)
    assert (job["state"], [a["outcome"] for a in job["attempts"]], alive(pid)) == ("pending", ["lost"], True)
    assert "may still run on node one" in job["reason"]

    lab.token = token
    assert token.split("_")[1] not in idle("token", "list")
    with pytest.raises(Unauthenticated):
        Connection(lab.url, token).open("GET", "agents/users/ada", headers={"Upgrade": "deque-tunnel"})
    one.launch()
    idle.open("first")
    assert (one.process.wait(60), "has removed node one" in one.log.read_text()) == (4, True)
    idle.until(job_id, "succeeded")
    assert [node["name"] for node in idle.json("node", "list")] == ["two"]


def test_a_retry_waits_while_a_removed_nodes_job_is_in_its_grace(idle, lab):
    one, _ = join_with_own_token(lab, "one")
    job_id, pid = submit_with_a_retry(idle)
    lab.agent("two", *ONE_GPU)
    idle("node", "remove", "one", "--force")
    idle.succeed("--", "true")
    assert (idle.job(job_id)["state"], alive(pid)) == ("pending", True)
    idle.open("first")
    idle.until(job_id, "succeeded")
    assert one.process.wait(60) == 4


def test_the_retry_of_a_job_whose_machine_is_off_can_be_released(idle, lab):
    one = lab.agent("one", *ONE_GPU)
    job_id, pid = submit_with_a_retry(idle)
    one.kill()
    idle.open("first")
    wait_for(lambda: not alive(pid), "the first attempt to end")
    one.until("offline")
    lab.agent("two", *ONE_GPU)
    idle("node", "remove", "one", "--force")
    assert f"deque release {job_id}" in idle.job(job_id)["reason"]
    idle("release", job_id)
    idle.until(job_id, "succeeded")


def test_or_is_released_once_its_time_limit_has_passed(idle, lab):
    one = lab.agent("one", *ONE_GPU)
    job_id, _ = submit_with_a_retry(idle)
    one.kill()
    one.until("offline")
    idle("node", "remove", "one", "--force")
    assert idle.job(job_id)["held"]
    idle("stop")
    with closing(Database(idle.home / "deque.sqlite")) as database:
        stored = NamedRepository(LostAttempt, database, Events(database))
        (lost,) = stored.entries.values()
        assert lost.gone_by > time.time() + 7 * 86400  # its limit, and an hour's grace
        stored.put(lost.name, lost.but(gone_by=0))
    idle.serve(*lab.flags)
    wait_for(lambda: not idle.job(job_id)["held"], "its release")


@pytest.mark.parametrize("old_home", ["moved", "deleted"])
def test_no_local_job_runs_on_unseen_after_a_restore(deque, old_home):
    def start():
        deque.until_logged(job_id := deque.submit("--gpus", 1, "--", "echo $$ up; exec sleep 999"), "up")
        return int(deque.log(job_id).split()[0])

    before = start()
    deque.until(brief := deque.submit("--", deque.gate("brief")), "running")
    waiting = deque.submit("--hold", "--", "true")
    deque("backup", file := deque.work.parent / "backup.tar")
    deque.open("brief")
    deque.until(brief, "succeeded")
    after = start()
    deque("stop")
    deque.home.rename(deque.home.with_name("old")) if old_home == "moved" else shutil.rmtree(deque.home)
    said = deque.call("restore", file).stderr
    assert (alive(before), alive(after), "Stopped 2 jobs" in said) == (False, False, True)
    assert deque.serve("--gpu-ids", "0,1").succeed("--gpus", 2, "--", "echo both") == "both\n"
    assert ("1 job was waiting" in said, "2 jobs ran on the controller's host" in said) == (True, True)
    assert deque.until(1, "failed")["reason"] == "Lost: `deque restore` stopped it."
    assert "backup was made while it ran" in deque.until(brief, "failed")["reason"]
    assert [deque.job(job_id)["held"] for job_id in (1, waiting)] == [False, True]


def test_a_restore_spares_the_jobs_of_a_controller_that_runs(deque, tmp_path):
    deque.until(job_id := deque.submit("--gpus", 1, "--", deque.gate("end")), "running")
    deque("backup", file := tmp_path / "backup.tar")
    other = Deque(tmp_path / "other")
    assert f"The controller in {deque.home} runs" in other.call("restore", file).stderr
    assert not (other.home / "deque.sqlite").exists()
    deque.open("end")
    deque.until(job_id, "succeeded")
