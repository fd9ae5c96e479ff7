"""A folder that hangs holds up only those who use it."""

import json

import psutil
import pytest

from tests.rig.hung import hung, with_own_mounts
from tests.support import engines, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def deque(idle):
    return with_own_mounts(idle)


@pytest.fixture
def nfs(deque):
    (folder := deque.work.parent / "nfs").mkdir()
    return folder


def waiting_threads(pid):
    """How many are in a call to the hung mount."""

    def waits(thread):
        try:
            with open(f"/proc/{pid}/task/{thread.id}/wchan") as file:
                return "fuse" in file.read()
        except OSError:
            return False

    try:
        return sum(map(waits, psutil.Process(pid).threads()))
    except psutil.NoSuchProcess:
        return 0


def others_are_served(deque):
    assert deque.api("GET", "status", timeout_s=20)
    job_id = deque.submit("--", "echo kept > $DEQUE_OUTPUT/a")
    deque.until(job_id, "succeeded")
    assert [file["path"] for file in deque.api("GET", f"jobs/{job_id}/outputs", timeout_s=20)] == ["a"]


@pytest.mark.parametrize(
    "words",
    [
        pytest.param(["--work-dir", "{}"], id="its folder"),
        pytest.param(["--output", "{}/out"], id="its output"),
        pytest.param(["--mount", "{}/data:/data"], id="a mount"),
    ],
)
def test_a_submission_that_names_it(deque, nfs, words):
    with hung(nfs, pid := deque.pid()):
        deque.start("submit", *(word.format(nfs) for word in words), "--", "true")
        wait_for(lambda: waiting_threads(pid), "the controller to look at the folder")
        others_are_served(deque)


@pytest.mark.xdist_group("containers")
def test_a_container_that_starts_with_it_and_can_be_cancelled(idle):
    (nfs := idle.work.parent / "nfs").mkdir()
    with engines.running("docker") as engine:
        idle.env |= engine.env | {"PATH": f"{idle.env['PATH'].partition(':')[0]}:{engine.env['PATH']}"}
        job_id = with_own_mounts(idle).submit("--hold", "--image", engine.image, "--mount", f"{nfs}:/nfs", "--", "true")
        with hung(nfs, idle.pid()):
            idle.api("POST", f"jobs/{job_id}/release")
            wait_for(lambda: any(waiting_threads(process.pid) for process in idle.processes()), "a look at the folder")
            others_are_served(idle)
            idle("cancel", job_id)
            idle.until(job_id, "cancelled")


def send(deque, method, path, body=None):
    """Without waiting for the answer."""
    data = json.dumps(body).encode() if body else b""
    connection = deque.connection.connect(start=False)
    connection.sendall(deque.connection.head(method, path, {"Content-Length": str(len(data))}) + data)
    return connection


@pytest.mark.parametrize("route", ["jobs", "previews"])
def test_a_bare_request_that_names_it(deque, nfs, route):
    with hung(nfs, pid := deque.pid()), send(deque, "POST", route, {"file": f"{nfs}/train.py"}):
        wait_for(lambda: waiting_threads(pid), "the controller to look at the folder")
        others_are_served(deque)


def test_more_readers_of_an_output_there_than_a_pool_has_threads(deque, nfs):
    deque.until(job_id := deque.submit("--output", nfs / "out", "--", "true"), "succeeded")
    with hung(nfs, pid := deque.pid()):
        readers = [send(deque, "GET", f"jobs/{job_id}/outputs") for _ in range(33)]
        try:
            wait_for(lambda: waiting_threads(pid) >= 5, "the controller to look at the folder")
            others_are_served(deque)
            assert deque.succeed("--snapshot", "--", "echo packed") == "packed\n"
        finally:
            for reader in readers:
                reader.close()
