"""Hosts that are set up otherwise: with NFS homes and containers, without root, or by the released version."""

import json
import re

import pytest

from tests.journeys.test_released import install_release
from tests.machines.server import CARDS, DENIED, LIBRARIES, STUB, eat, gate, servers
from tests.support import wait_for
from tests.support.nvml import uuid

pytestmark = pytest.mark.timeout(1800)
IMAGE = "localhost/small"


def add_toolkit(server):
    """What `nvidia-ctk cdi generate` would write, and an image with a shell and Perl."""
    mounts = [
        {"hostPath": path, "containerPath": path, "options": ["bind", "ro"]}
        for path in (STUB, f"{LIBRARIES}/libcuda.so.1")
    ]
    devices = [
        {"name": uuid(minor, place), "containerEdits": {"deviceNodes": [{"path": f"/dev/nvidia{minor}"}]}}
        for minor, place in ((3, 0), (1, 1))
    ]
    edits = {"deviceNodes": [{"path": "/dev/nvidiactl"}], "mounts": mounts}
    spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices, "containerEdits": edits}
    server.write("/etc/cdi/nvidia.json", json.dumps(spec))
    programs = "/bin/sh /bin/cat /bin/sleep /bin/perl"
    server(f"tar -chf /tmp/image.tar {programs} $(ldd {programs} | grep -o '/[^ ]*\\.so[^ ]*' | sort -u) 2>/dev/null")
    server(f"podman import /tmp/image.tar {IMAGE}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """cy's home is on NFS, where root is nobody."""
    with servers(tmp_path_factory.mktemp("guests"), "gpu1") as (server,):
        server.fit_gpus(*CARDS)
        server.install()
        add_toolkit(server)
        server.write("/etc/exports", "/srv/homes localhost(rw,root_squash,no_subtree_check,fsid=0)\n")
        server.write("/etc/nfs.conf.d/quick.conf", "[nfsd]\ngrace-time=10\nlease-time=10\n")
        server("useradd -u 2001 -d /nfs/cy -s /bin/bash cy")
        server("mkdir -p /srv/homes /nfs; install -d -o cy -m 750 /srv/homes/cy")
        server("systemctl start nfs-server; mount -t nfs4 localhost:/ /nfs")
        assert server.attempt("ls /nfs/cy")[0] != 0
        server("sudo deque setup controller --admin-group sudo --mount-root '/nfs/{user}'", "admin")
        yield server


def test_the_self_test_passes_in_a_container_and_names_a_missing_toolkit(server):
    report = server.attempt("deque doctor --gpu", "admin")[1]
    assert report.count("With the fence: passed. In a container: passed.") == 2, report
    server("mv /etc/cdi /etc/cdi.away")
    report = server.attempt("deque doctor --gpu", "admin")[1]
    server("mv /etc/cdi.away /etc/cdi")
    assert report.count("Jobs with an image need the NVIDIA Container Toolkit.") == 2, report
    assert server("podman images --format '{{.Repository}}'; podman ps -aq") == f"{IMAGE}\n"


def test_jobs_run_from_a_home_that_root_cannot_enter(server):
    server("mkdir project; echo code >project/file", "cy")
    assert (
        server("cd project; deque run --output out -- 'cat file; echo new >beside; echo r >$DEQUE_OUTPUT/r'", "cy")
        == "code\n"
    )
    assert server("cd project; deque fetch 1 fetched >&2; cat beside out/r fetched/r", "cy") == "new\nr\nr\n"
    assert server(f"cd project; deque run --image {IMAGE} -- cat file", "cy").endswith("code\n")
    assert server("cd project; deque run --snapshot -- cat beside", "cy") == "new\n"
    server("deque pool set default --mount '/nfs/{user}:/mine'", "admin")
    mounted = server.attempt(f"cd project; deque run --image {IMAGE} -- cat /mine/project/file", "cy")
    server("deque pool set default --mount ''", "admin")
    assert mounted[1].endswith("code\n"), mounted


def test_a_container_that_reserved_no_memory_dies_for_a_plain_job_that_did(server):
    within, _ = server.start("ada", "--memory 700MiB", eat(600))
    server.until("test -e eaten", "ada")
    hog = server.ended(server.submit("bo", f"--image {IMAGE}", eat(3000)))
    assert re.match("Its node ran out of memory, and this job had reserved none. It used .* at its peak", hog["reason"])
    assert server.json(f"show {within}")["state"] == "running"
    server(f"deque cancel {within}", "ada")


def test_a_containers_use_comes_from_its_cgroup(server):
    job = server.submit("bo", f"--image {IMAGE}", "perl -e 'print q(x) x 2**20 for 1..100' >/dev/shm/x; sleep 9999")
    server.until_metered(job, 100 * 2**20)
    server(f"deque cancel {job}", "bo")


def test_a_suspended_container_is_paused_by_its_engine_and_can_be_cancelled_so(server):
    """The image has no Python for a shell's host, so the job never gets past its set-up."""
    shell = f"deque shell --gpus 1 --image {IMAGE} --setup 'echo >begun; sleep 9999'"
    server(f"setsid -f {shell} >/dev/null 2>&1 </dev/null", "bo")
    server.until("rm begun", "bo")
    job = server.json("list --state running")[0]["id"]
    for action, state, shown in (("suspend", "suspended", "paused"), ("resume", "running", "running")):
        server(f"deque {action} {job}", "bo")
        wait_for(lambda state=state: server.json(f"show {job}")["state"] == state, state, 240)
        assert server("podman inspect --format '{{.State.Status}}' $(podman ps -aq)") == f"{shown}\n"
    server(f"deque suspend {job}", "bo")
    server.until("podman ps -a | grep -i paused")
    server(f"deque cancel {job}", "bo")
    assert (server.ended(job)["state"], server("podman ps -aq")) == ("cancelled", "")


def test_without_root_jobs_get_what_the_users_systemd_delegates_and_outlast_a_log_out(server):
    server.write("/etc/systemd/logind.conf.d/quick.conf", "[Login]\nUserStopDelaySec=0\n")
    server("systemctl kill -s HUP systemd-logind")
    own = "DEQUE_ETC=/none deque"
    server("mkdir -p .jupyter; echo 'c.Controller.container_engine = \"none\"' >.jupyter/deque_config.py", "bo")
    server.write("/home/bo/eat.sh", eat(200))
    shown = server.logged_in("bo", f"{own} node show gpu1; {own} run --memory 50MiB eat.sh 2>&1; true")
    assert "holds its memory, CPU shares, number of processes. GPUs are not fenced: that needs root." in shown
    assert "used more than its 50MiB" in shown
    line = f"touch runs; {gate('own')}; cat /proc/self/cgroup"
    server.logged_in("bo", f"{own} submit -- '{line}' && until [ -e runs ]; do sleep 1; done; {own} stop")
    server.logged_in("ada", "true")
    server.until("! systemctl is-active user@1001")  # by when bo's would have stopped too
    server("touch /tmp/own")
    assert re.search(r"user@1002.service/.*/task-", server.logged_in("bo", f"{own} wait 2 >&2 && {own} logs 2"))


def test_jobs_of_the_released_version_run_on_through_an_upgrade(tmp_path):
    install_release(release := tmp_path / "release")
    with servers(tmp_path, "gpu1", "gpu2") as (gpu1, gpu2):
        for server in (gpu1, gpu2):
            server("rm /usr/bin/podman")
            server.fit_gpus(*CARDS)
            server.install(release)
        gpu2(gpu1("sudo deque setup controller --admin-group sudo", "admin"), "admin")
        running = [gpu1.submit("ada", "--gpus 2", f"touch /tmp/runs; {gate('on')}; hostname") for _ in range(2)]
        waiting = [gpu1.submit("ada", "--gpus 1", DENIED) for _ in range(2)]
        for server in (gpu1, gpu2):
            server.until("test -e /tmp/runs")

        gpu1("systemctl stop deque")
        gpu1.install()
        gpu1("sudo deque setup controller", "admin")
        gpu2.install()
        gpu2("sudo deque setup agent", "admin")
        wait_for(lambda: [gpu["state"] for gpu in gpu1.json("gpus")] == ["busy"] * 4, "both jobs to be found")
        for server in (gpu1, gpu2):
            server("touch /tmp/on")
        assert {(len(job["attempts"]), job["state"]) for job in map(gpu1.ended, running + waiting)} == {
            (1, "succeeded")
        }
        assert sorted(gpu1(f"deque logs {job}", "ada") for job in running) == ["gpu1\n", "gpu2\n"]
        assert {gpu1(f"deque logs {job}", "ada") for job in waiting} <= {"nvidia1 nvidia2\n", "nvidia2 nvidia3\n"}
