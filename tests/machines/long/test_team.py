"""Two servers, set up as docs/team.md says, through all that happens to real ones."""

import subprocess

import pytest

from tests.machines.server import CARDS, DENIED, gate, servers
from tests.manual.pages import Page
from tests.rig.guest_image import CHECKOUT

pytestmark = pytest.mark.timeout(2400)
NVIDIA_SMI = (
    '#!/bin/sh\nfor card in /dev/nvidia[13]; do cat $card 2>&1 | grep -q "not permitted" || echo GPU $card; done\n'
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with servers(tmp_path_factory.mktemp("guests"), "gpu1", "gpu2") as (gpu1, gpu2):
        for server in (gpu1, gpu2):
            server.fit_gpus(*CARDS)
            server.write("/usr/local/bin/nvidia-smi", NVIDIA_SMI)
            server("chmod 755 /usr/local/bin/nvidia-smi; rm /usr/bin/podman")
        tracked = subprocess.check_output(["git", "ls-files"], cwd=CHECKOUT, text=True).splitlines()
        built = "jupyter_deque/labextension"  # the guest has no npm registry to build it from
        gpu1.copy("/home/admin/clone", {name: CHECKOUT / name for name in [*tracked, built]})
        # pip is among the dependencies that the guest has already, so `venv` won't write its command.
        gpu1.write("/opt/deque/bin/pip", '#!/bin/sh\nexec /opt/deque/bin/python -m pip "$@"\n')
        gpu1("chmod 755 /opt/deque/bin/pip")
        manual = CHECKOUT / "docs/team.md"
        said = {}
        for _, line, _ in Page(manual, manual.read_text().partition("## Without systemd")[0]).examples:
            if "gpu3" not in line:
                token = gpu1.json("token list")[-1]["id"] if "revoke" in line else ""
                said[line.partition("#")[0].strip()] = gpu1(f"cd clone; {line.replace('1f0c9a2e', token)}", "admin")
        for name in ("gpu1", "gpu2"):
            gpu1(f"deque node set {name} --label on={name}", "admin")
        yield gpu1, gpu2, said


def test_the_manual_gives_a_lab_whose_gpus_are_fenced_on_each_server(lab):
    gpu1, gpu2, said = lab
    assert said["deque run -t gpu-1 -- nvidia-smi -L"].count("GPU /dev/") == 1
    assert [line for line in said["deque doctor"].splitlines() if not line.startswith("ok")] == []
    for server in (gpu1, gpu2):
        log = gpu2.run("ada", f"--label on={server.name} --gpus 1 --gpu-model l4", "hostname; whoami; nvidia-smi")
        assert log == f"{server.name}\nada\nGPU /dev/nvidia1\n"


def test_jobs_outlast_a_log_out_a_reload_and_a_restart_of_each_unit(lab):
    gpu1, gpu2, _ = lab
    jobs = {}
    for server in (gpu1, gpu2):
        server.write("/home/bo/job.sh", f"echo once >/dev/shm/bo; {gate('on')}; cat /dev/shm/bo; {DENIED}")
        line = f"deque submit --label on={server.name} --gpus 1 job.sh && until [ -e /dev/shm/bo ]; do sleep 1; done"
        jobs[server] = int(server.logged_in("bo", line))
    gpu2("systemctl daemon-reload; systemctl restart deque-agent")
    gpu1("systemctl daemon-reload; systemctl restart deque")
    for server in jobs:
        server.until("! systemctl is-active user@1002 user-runtime-dir@1002")
        server("touch /tmp/on")
    for job in jobs.values():
        assert [attempt["outcome"] for attempt in gpu1.ended(job)["attempts"]] == ["succeeded"]
        assert gpu1(f"deque logs {job}", "bo") == "once\nnvidia1 nvidia2\n"


@pytest.mark.parametrize("index", [0, 1], ids=["the controller's host", "an agent's"])
def test_at_a_reboot_a_job_saves_its_work_and_goes_on_afterwards(lab, index):
    gpu1, server = lab[0], lab[index]
    flags = f"--label on={server.name} --gpus 2"
    line = (
        "cat $DEQUE_OUTPUT/saved 2>/dev/null && exit; trap 'sleep 1; echo saved >$DEQUE_OUTPUT/saved; exit 1' TERM; "
        "touch /tmp/trapped; sleep 9999 & wait"
    )
    job, waiting = gpu1.submit("ada", f"{flags} --retries 1", line), gpu1.submit("ada", flags, "nvidia-smi")
    server.until("test -e /tmp/trapped")
    server.reboot()
    assert [attempt["outcome"] for attempt in gpu1.ended(job)["attempts"]] == ["lost", "succeeded"]
    assert gpu1(f"deque logs {job}", "ada").endswith("saved\n")
    assert [attempt["outcome"] for attempt in gpu1.ended(waiting)["attempts"]] == ["succeeded"]


@pytest.mark.parametrize("index", [0, 1], ids=["the controller's host", "an agent's"])
def test_a_power_cut_loses_nothing_acknowledged_and_runs_nothing_twice(lab, index):
    gpu1, server = lab[0], lab[index]
    server("install -d -o ada /starts; rm -f /starts/*; sync")
    # Each start is synced alone, which saves nothing of Deque's for it.
    note = (
        "echo $DEQUE_ATTEMPT >>/starts/$DEQUE_JOB_ID; sync /starts/$DEQUE_JOB_ID /starts; echo result >$DEQUE_OUTPUT/r"
    )
    flags = f"--label on={server.name} --gpus 1 --retries 1"
    done = gpu1.submit("ada", flags, note)
    running = gpu1.submit("ada", flags, f"{note}; [ $DEQUE_ATTEMPT = 2 ] || sleep 9999")
    server.until(f"test -s /starts/{running}")
    assert gpu1.ended(done)["state"] == "succeeded"
    stream = gpu1(f"deque submit {flags} --sweep n=1..30 --name 'n{{n}}' -- '{note}'", "ada").split()
    server.until(f"test -s /starts/{stream[2]}")
    last = gpu1.submit("ada", flags, note)
    server.cut_power()
    server.switch_on().booted()

    acknowledged = [done, running, *map(int, stream), last]
    gpu1(f"deque wait {' '.join(map(str, acknowledged))}", "ada")
    starts = server("cd /starts; grep . *").split()
    assert len(starts) == len(set(starts))
    assert {int(start.partition(":")[0]) for start in starts} == set(acknowledged)
    assert f"{done}:2" not in starts
    assert [attempt["outcome"] for attempt in gpu1.ended(running)["attempts"]] == ["lost", "succeeded"]
    fetch = f"for job in {done} {stream[0]} {stream[1]}; do deque fetch $job out/$job >&2; cat out/$job/r; done"
    assert gpu1(fetch, "ada") == "result\n" * 3


def test_a_set_up_that_fails_says_why(lab):
    gpu1 = lab[0]
    code, _, said = gpu1.attempt("sudo deque setup controller --listen 10.9.9.9:8470", "admin")
    gpu1("sudo deque setup controller --listen 0.0.0.0:8470", "admin")
    assert code == 1
    assert "10.9.9.9:8470" in said


def test_an_agent_that_was_set_up_without_sudo_outlasts_its_log_out(lab):
    gpu1, gpu2, _ = lab
    token = gpu1("deque token create --agent", "admin").strip()
    setup = "deque setup agent --url https://gpu1:8470 --name bos --gpu-ids none --label on=bos"
    gpu2.logged_in("bo", f"DEQUE_TOKEN={token} {setup}")
    gpu2.until("loginctl show-user bo -P State | grep lingering")
    assert "user@1002.service" in gpu1.run("bo", "--label on=bos", "cat /proc/self/cgroup")
