"""One Debian server under systemd, shared by two people. One boot serves all these tests."""

import errno
import re

import pytest

from tests.machines.server import CARDS, DENIED, SLICED, eat, gate, servers

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guest"), pytest.mark.timeout(1200)]
FENCED = f"echo $CUDA_VISIBLE_DEVICES; {DENIED}"


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    with servers(tmp_path_factory.mktemp("guests"), "gpu1", extras=False) as (server,):
        server.fit_gpus(*CARDS, *SLICED)
        server.install()
        server("sudo deque setup controller --admin-group sudo", "admin")
        yield server


@pytest.fixture
def server(booted):
    yield booted
    assert "Traceback" not in (logs := booted("journalctl -u deque -o cat; cat /var/lib/deque/keepers.log")), logs
    try:
        booted.until("! ls -d /sys/fs/cgroup/system.slice/deque-*.scope/task-*", timeout=150)
    except AssertionError:  # or each later test would wait for it too
        booted.attempt("deque cancel $(seq 60)", "admin")
        raise


@pytest.mark.parametrize(
    ("flags", "visible", "denied"),
    [
        ("", "", "nvidia1 nvidia2 nvidia3 cap40 cap41 cap50 cap51"),
        ("--gpus 1 --gpu-model l4", "0", "nvidia2 nvidia3 cap40 cap41 cap50 cap51"),
        ("--gpus 2 --gpu-model nvidia", "0,1", "nvidia2 cap40 cap41 cap50 cap51"),
        ("--gpus 1 --gpu-model 'slice 5'", "0", "nvidia1 nvidia3 cap40 cap41"),
    ],
    ids=["none", "one", "two", "a slice"],
)
def test_a_job_can_open_its_own_gpus_and_all_that_is_no_gpu(server, flags, visible, denied):
    assert server.run("ada", flags, FENCED) == f"{visible}\n{denied}\n"


def test_a_suspended_task_is_frozen_and_its_fence_moves_with_it_to_another_gpu(server):
    script = (
        f"cut -d: -f3 /proc/self/cgroup >draft; mv draft cgroup; {gate('moved')}; {{ {FENCED}; }} >draft; mv draft seen"
    )
    server("rm -f cgroup seen", "ada")
    server.write("/tmp/shell.sh", f"{script}\n")
    shell = "deque shell --gpus 1 --gpu-model nvidia --memory 200MiB </tmp/shell.sh"
    server(f"setsid -f {shell} >/dev/null 2>&1", "ada")
    cgroup = "/sys/fs/cgroup" + server.until("cat cgroup", "ada").strip()
    assert server(f"cat {cgroup}/memory.max", "ada") == f"{200 * 2**20}\n"
    before = server.json("list --state running")[0]
    server(f"deque suspend {before['id']}", "ada")
    server.until(f'deque show {before["id"]} --json >shown; cat shown; grep \'"state": "suspended\' shown', "ada")
    assert "frozen 1" in server(f"cat {cgroup}/cgroup.events")
    other, _ = server.start("bo", "--gpus 1 --gpu-model a100", "sleep 9999")
    server(f"touch /tmp/moved; deque resume {before['id']}", "ada")
    assert before["attempts"][0]["tasks"][0]["gpu_ids"] == [CARDS[0].split()[1]]
    assert server.until("cat seen", "ada") == "0\nnvidia2 nvidia3 cap40 cap41 cap50 cap51\n"
    server(f"deque cancel {other}", "bo")


def test_a_services_port_is_private_on_this_kernel_and_with_ubuntus_rule_for_tracing(server):
    server("echo 1 >/proc/sys/kernel/yama/ptrace_scope")
    app = "echo $PORT >/tmp/port; exec /opt/deque/bin/python -m http.server --bind 127.0.0.1 $PORT"
    server(f"deque service up files --wait -- '{app}'", "ada")
    knock = "import socket; (s := socket.socket()).settimeout(2); print(s.connect_ex(('127.0.0.1', $(cat /tmp/port))))"
    assert server(f'/opt/deque/bin/python -c "{knock}"', "bo") == f"{errno.EAGAIN}\n"
    server("deque service down files", "ada")


def test_conda_is_told_the_cuda_version_that_a_job_without_gpus_cannot_ask_for(server):
    assert server.run("ada", "", "echo $CONDA_OVERRIDE_CUDA") == "12.8\n"


def test_the_node_says_what_it_enforces_and_an_admin_can_turn_the_fence_off(server):
    report = server.attempt("deque doctor --gpu", "admin")[1]
    assert report.count("With the fence: passed.") == 4, report
    assert "enforced: A cgroup for each job holds its GPUs, memory, CPU shares, number of processes." in report
    assert re.search("ok .*log-outs", report)
    server("deque node set gpu1 --fence off", "admin")
    assert server.run("ada", "--gpus 1 --gpu-model l4", FENCED).split() == [CARDS[1].split()[1]]
    assert "GPUs are not fenced: an admin has turned the fence off." in server("deque node show gpu1", "ada")
    server("deque node set gpu1 --fence on", "admin")
    assert "nvidia3" in server.run("ada", "", DENIED)


def test_when_memory_runs_out_the_job_that_reserved_none_dies(server):
    controller = server("systemctl show deque -P MainPID")
    within, _ = server.start("ada", "--memory 800MiB", eat(700))
    server.until("test -e eaten", "ada")
    hog = server.ended(server.submit("bo", "", f"{eat(3000)}; echo it went on"))
    peak = re.fullmatch(r"Its node ran out of memory, and .* It used (\d+).*MiB at its peak. Reserve .*", hog["reason"])
    assert (hog["state"], server(f"deque logs {hog['id']}", "bo")) == ("failed", "")
    assert peak, hog["reason"]
    assert 100 < int(peak[1]) < 700
    assert server.json(f"show {within}")["state"] == "running"
    assert server("systemctl show deque -P MainPID") == controller
    server(f"deque cancel {within}", "ada")


def test_the_kernel_holds_a_job_to_its_memory_even_in_shared_memory(server):
    job = server.ended(server.submit("bo", "--memory 50MiB", "head -c 200M /dev/zero >/dev/shm/much"))
    assert job["reason"].startswith("Ran out of memory: it used more than its 50MiB.")
    assert int(server("stat -c %s /dev/shm/much; rm /dev/shm/much")) < 50 * 2**20


@pytest.mark.parametrize("end", ["cancel", "its keeper dies"])
def test_no_process_outlives_its_job(server, end):
    hidden = "(env -i setsid perl -e '$SIG{TERM} = q(IGNORE); open F, q(>hidden); sleep 9999' &)"
    job, _ = server.start("bo", "--grace 1s", f"echo $PPID >keeper; {hidden}; sleep 9999")
    server.until("rm hidden", "bo")
    server(f"deque cancel {job}" if end == "cancel" else "kill -9 $(cat /home/bo/keeper)")
    assert server.ended(job)["attempts"][0]["outcome"] == ("cancelled" if end == "cancel" else "lost")
    assert server.attempt("pgrep -u bo")[0] == 1


def test_a_job_outlasts_a_log_out_a_restart_and_a_reload_with_its_fence_and_shared_memory(server):
    server.write("/etc/systemd/logind.conf.d/quick.conf", "[Login]\nUserStopDelaySec=0\n")
    server("systemctl kill -s HUP systemd-logind")
    line = f"head -c 100M /dev/zero >/dev/shm/data; {gate('on')}; rm /dev/shm/data && ulimit -l && {DENIED}"
    server.write("/home/ada/job.sh", line)
    job = int(
        server.logged_in(
            "ada", "deque submit --gpus 2 --gpu-model nvidia job.sh && until [ -s /dev/shm/data ]; do sleep 1; done"
        )
    )
    server.until("! systemctl is-active user@1001 user-runtime-dir@1001")
    server("systemctl daemon-reload; systemctl restart deque")
    server.until_metered(job, 100 * 2**20)  # only a cgroup knows whose that is
    server("touch /tmp/on")
    assert server.ended(job)["state"] == "succeeded"
    assert server(f"deque logs {job}", "ada") == "unlimited\nnvidia2 cap40 cap41 cap50 cap51\n"
