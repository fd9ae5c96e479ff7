"""Agents: joining, what they see, and what admins do with nodes."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from jupyter_deque import __version__
from jupyter_deque.protocol.agents import PROTOCOL
from tests.rig.accounts import account, as_user
from tests.support import alive, wait_for
from tests.support.mail import mail_server
from tests.support.nvml import Hardware, card
from tests.support.team import team

pytestmark = pytest.mark.slow
ONE_GPU = ("--gpu-ids", "0", "--cpus", "4")


def node_of(deque, job_id):
    return deque.job(job_id)["attempts"][-1]["tasks"][0]["node"]


@pytest.fixture
def lab(idle):
    with team(idle, apart=False) as lab:
        yield lab


def join_big(lab):
    return lab.agent("big", "--gpu-ids", "0,1,2,3", "--cpus", 8, "--pool", "a100", "--label", "disk=ssd")


def test_an_agent_brings_templates_and_hides_its_token(idle, lab):
    assert "no node" in idle.refused("submit", "--", "true")
    big = join_big(lab)
    assert "gpu-4" in [template["name"] for template in idle.json("template", "list")]
    assert lab.token not in Path(f"/proc/{big.process.pid}/cmdline").read_text()


def test_an_admin_changes_what_a_node_offers_and_gives_it_back(idle, lab):
    join_big(lab)
    idle("node", "set", "big", "--gpu-ids", "2,3", "--region", "eu", "--taint", "own", "--label", "a=b")
    assert "taint own" in idle.refused("submit", "--", "true")
    words = ("--tolerate", "own", "--region", "eu", "--label", "disk=ssd", "--gpus", 2)
    idle.until_logged(idle.submit(*words, "--", "echo $CUDA_VISIBLE_DEVICES; sleep 999"), "2,3\n")
    assert "no GPU 7" in idle.refused("node", "set", "big", "--gpu-ids", "7")
    idle("node", "set", "big", "--reset")
    assert idle.succeed("--gpus", 2, "--", "echo $CUDA_VISIBLE_DEVICES") == "0,1\n"


def test_a_drained_node_keeps_its_job_and_takes_no_other_even_after_a_restart(idle, lab):
    big = join_big(lab)
    idle.until(running := idle.submit("--", "sleep 999"), "running")
    idle("node", "drain", "big")
    waiting = idle.submit("--", "true")
    assert "big is drained" in idle.job(waiting)["reason"]
    lab.restart_controller()
    node = big.until("drained").node()
    assert (node["pool"], node["added_by"], idle.job(running)["state"]) == ("a100", "root", "running")
    idle("node", "resume", "big")
    idle.until(waiting, "succeeded")


def test_removing_a_busy_node_takes_force_and_ends_its_job_and_its_agent(idle, lab):
    big = join_big(lab)
    idle.until_logged(job_id := idle.submit("--", "echo $$ up; sleep 999"), "up")
    pid = idle.log(job_id).split()[0]
    assert "runs 1 job" in idle.refused("node", "remove", "big")
    idle("node", "remove", "big", "--force")
    assert "removed its node" in idle.until(job_id, "failed")["reason"]
    assert (big.process.wait(60), idle.json("node", "list"), alive(pid)) == (4, [], False)


def test_a_job_runs_in_place_only_where_its_folder_is_provably_seen(idle):
    with team(idle) as lab:
        far = lab.agent("far", *ONE_GPU, "--label", "is=far")
        lab.net, near = None, idle.work.parent / "near"
        lab.agent("near", *ONE_GPU, "--label", "is=near", home=near)
        idle.write("a.txt", "ours")
        (far.path(idle.work) / "a.txt").write_text("another folder of the same path")
        idle.write(".gitignore", "data\n")
        idle.write("data/big", "")
        line = "cat a.txt; ls data/ 2>/dev/null; touch made-$DEQUE_NODE $DEQUE_OUTPUT/f"

        assert idle.succeed("--label", "is=near", "--output", "out", "--", line) == "oursbig\n"
        assert not list(near.glob("content/*"))
        assert (idle.work / "out/f").exists()
        result = idle.call("submit", "--label", "is=far", "--output", "out", "--", line)
        assert "leaves out: data (ignored)" in result.stderr
        assert "--output is not used" in result.stderr
        idle.until(2, "succeeded")
        assert [path.name for path in idle.work.glob("made-*")] == ["made-near"]
        assert idle.log(2).startswith("ours\n[deque] It ran in a copy of its folder.")
        assert [file["path"] for job in (1, 2) for file in idle.api("GET", f"jobs/{job}/outputs")] == [
            "f",
            "f",
            "work/made-far",
        ]

        idle.write("a.txt", "newer")
        idle.until(again := int(idle("rerun", 2)), "succeeded")
        assert idle.log(again).startswith("newer")
        bare = idle.api("POST", "jobs", {"command": "echo bare", "placement": {"labels": {"is": "far"}}})
        idle.until(bare["id"], "succeeded")


def test_a_snapshot_that_no_node_needed_is_not_kept(idle):
    with team(idle, *ONE_GPU, "--name", "head") as lab:
        lab.agent("far", *ONE_GPU)
        folder, snapshots = idle.home / "content/root/roots", {}

        def submit(name, *words):
            idle.write("a.txt", name)
            job_id = idle.submit(*words, "--", "cat a.txt")
            has_it = {root for root in folder.iterdir() if b"a.txt" in (folder.parent / root.name).read_bytes()}
            (snapshots[name],) = has_it - set(snapshots.values())
            os.utime(snapshots[name], (0, 0))
            return job_id

        idle("node", "drain", "far")
        idle.until(in_place := submit("in place"), "succeeded")
        idle.until(submit("asked for", "--snapshot"), "succeeded")
        idle("node", "resume", "far")
        idle("node", "drain", "head")
        idle.until(submit("needed"), "succeeded")
        idle("node", "drain", "far")
        waiting = submit("waiting")

        lab.restart_controller()  # which tidies at once
        wait_for(lambda: not snapshots["in place"].exists(), "the needless snapshot to go")
        assert [name for name, path in snapshots.items() if path.exists()] == ["asked for", "needed", "waiting"]
        idle("node", "resume", "far")
        idle.until(waiting, "succeeded")
        again = idle.api("POST", f"jobs/{in_place}/rerun", {})["id"]
        idle("node", "resume", "head")
        idle.until(again, "succeeded")
        assert node_of(idle, again) == "head"


def test_output_follows_a_job_from_node_to_node(idle):
    with team(idle, "--tls", *ONE_GPU, "--name", "head") as lab:
        for name in ("one", "two"):
            lab.agent(name, *ONE_GPU)
        idle.write("big.py", "import os; open(os.environ['DEQUE_OUTPUT'] + '/big', 'ab').write(bytes(5 * 2**20))")
        line = "python big.py; cd $DEQUE_OUTPUT; rm -f last-*; touch last-$DEQUE_NODE; echo $DEQUE_NODE; sleep 999"
        job_id, nodes = idle.submit("--gpus", 1, "--queue", "spare", "--", line), []
        for _ in range(3):
            idle.until(job_id, "running")
            nodes.append(node := node_of(idle, job_id))
            idle.until_logged(job_id, f"{node}\n")
            idle("node", "set", node, "--label", f"was={node}")
            idle.until(idle.submit("--gpus", 1, "--label", f"was={node}", "--", "sleep 999"), "running")
            wait_for(lambda: idle.job(job_id)["attempts"][len(nodes) - 1]["outcome"], "its preemption")
        assert sorted(nodes) == ["head", "one", "two"]
        assert idle.log(job_id).split() == nodes
        files = {file["path"]: file["size_bytes"] for file in idle.api("GET", f"jobs/{job_id}/outputs")}
        assert files == {"big": 15 * 2**20, f"last-{nodes[-1]}": 0}


def test_an_agent_is_told_plainly_why_it_cannot_join(idle):
    with team(idle, apart=False) as lab:
        lab.agent("one")

        def refusal(*flags, token=lab.token, **variables):
            env = {"DEQUE_HOME": str(lab.private / "other")} | variables
            result = idle.call("agent", "--url", lab.url, "--token", token, *flags, env=env)
            assert result.returncode, result
            return result.stderr

        assert "a node named one already" in refusal("--name", "one")
        assert "This token is unknown" in refusal(token=lab.token.replace("deque_", "deque_0"))
        assert "for agents" in refusal(token=idle("token", "create", "--user", "nobody-here").strip())
        assert "not the one that this token was made for" in refusal(token=lab.token[:-4] + "zzzz")
        idle.write("older/sitecustomize.py", "from jupyter_deque.model import version; version.__version__ = '0.0.1'")
        said = refusal("--name", "two", PYTHONPATH=str(idle.work / "older"))
        assert f"its agent is version 0.0.1 (protocol {PROTOCOL}), and the controller {__version__}" in said

        idle("token", "revoke", lab.token)
        assert lab.agents["one"].until("offline").process.wait(60) == 4


def unsent(deque):
    """Read from a copy, as the controller holds its database's lock."""
    with tempfile.TemporaryDirectory() as folder:
        for file in sorted(deque.home.glob("deque.sqlite*")):
            shutil.copy(file, folder)
        with closing(sqlite3.connect(f"{folder}/deque.sqlite")) as database:
            return database.execute("SELECT recipient FROM outbox").fetchall()


@pytest.fixture
def watched(idle, tmp_path):
    """A healthy agent with two cards, a job on the first, and a mailbox for the notices."""
    hardware = Hardware(tmp_path)
    hardware.set(card("GPU-a", use=40), card("GPU-b"))
    stub = {"LD_LIBRARY_PATH": str(tmp_path), "NVML_STUB": str(tmp_path / "devices")}
    with mail_server() as box:
        settings = {"admin_emails": ["ops@example.org"], "email_domain": "example.org", "check_every": "0.5s"}
        settings["log_search_url"] = "https://logs.example.org/{field}/{value}"
        idle.configure(**box.settings, **settings, json_logs=str(tmp_path / "json"))
        with team(idle, apart=False) as lab:
            lab.hardware, lab.box = hardware, box
            lab.one = lab.agent("one", "--cpus", 4, settings={"gpu_lock_folder": str(tmp_path)}, **stub)
            wait_for(lambda: lab.one.node()["status"] == "healthy", "a first check")
            idle.until_logged(idle.submit("--gpus", 1, "--", "echo 'a \"line\"'; sleep 999"), "line")
            yield lab


def test_admins_and_the_owner_hear_once_of_an_intruder(idle, watched):
    box = watched.box
    with account() as other, subprocess.Popen(["sleep", "999"], **as_user(other.pw_name)) as intruder:
        try:
            watched.hardware.set(card("GPU-a", use=40, pid=intruder.pid), card("GPU-b"))
            wait_for(lambda: len(box) >= 2, box.subjects)
            assert f"busy, and used by {other.pw_name}" in idle("gpus")
            watched.hardware.set(card("GPU-a", use=40, pid=intruder.pid))  # its mail comes after any repeat
            wait_for(lambda: len(box) >= 3, box.subjects)
        finally:
            intruder.kill()
    told = f"[Deque] {other.pw_name} is using a GPU of job 1 from outside Deque."
    assert sorted(box.subjects()[:2]) == [("ops@example.org", told), ("root@example.org", told)]
    assert box.subjects()[2:] == [("ops@example.org", "[Deque] Node one is degraded.")]


def test_admins_hear_once_of_each_change_of_health(idle, watched):
    box, one = watched.box, watched.one
    watched.hardware.set(card("GPU-a", use=40))
    wait_for(lambda: "No answer from GPU-b" in one.node()["trouble"], one.node)
    one.kill()
    wait_for(lambda: len(box) == 2, box.subjects)
    wait_for(lambda: not unsent(idle), "the last mail to be noted")  # or the kill would repeat it
    watched.restart_controller()
    one.start()
    wait_for(lambda: len(box) == 3, box.subjects)
    wait_for(lambda: idle.json("node", "show", "one")["samples"], "a sample")
    statuses = ["degraded", "unreachable", "healthy"]
    assert box.subjects() == [("ops@example.org", f"[Deque] Node one is {status}.") for status in statuses]
    assert "unreachable from" in idle("node", "show", "one")
    wait_for(lambda: "Status       healthy" in idle("pool", "show", "default"), "the pool's check")
    assert "node one: reachable, GPUs, disk" in idle.call("doctor").stdout


def test_metrics_and_json_logs_tell_of_a_job_on_an_agent(idle, watched, tmp_path):
    def held_and_used():
        families = text_string_to_metric_families(b"".join(idle.connection.open("GET", "metrics").chunks()).decode())
        samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
        return samples.get(("deque_gpus_held", "root")), samples.get(("deque_gpu_use_ratio", "0", "one"))

    def lines(name):
        file = tmp_path / "json" / name
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    wait_for(lambda: held_and_used() == (1, 0.4), held_and_used)
    wait_for(lambda: lines("jobs.jsonl"), "the job's line")
    watched.restart_controller()  # which must not repeat it
    idle.succeed("--", "echo next")
    wait_for(lambda: lines("jobs.jsonl")[-1]["job.id"] == 2, "the next job's line")
    assert [(line["job.id"], line["message"]) for line in lines("jobs.jsonl")] == [(1, 'a "line"'), (2, "next")]
    assert {line["pool.name"] for line in lines("jobs.jsonl")} == {"default"}
    assert "https://logs.example.org/job.id/2\n" in idle("show", 2)
    assert "https://logs.example.org/pool.name/default\n" in idle("pool", "show", "default")
    assert "Node one has joined." in [line["message"] for line in lines("deque.jsonl")]


@pytest.fixture
def elastic(idle):
    """The pool `cloud` can add two nodes, unless there is a file `no-quota`."""
    idle.configure(retry_backoff="0.2s")
    with team(idle, apart=False) as lab:
        start = f"DEQUE_HOME={lab.private}/$DEQUE_NODE deque agent --name $DEQUE_NODE --gpu-ids 0,1 --cpus $DEQUE_CPUS"
        refuse = f"[ ! -e {idle.work}/no-quota ] || {{ echo no quota; exit 1; }}"
        add, remove = f"echo add >>{idle.work}/calls; {refuse}; {start} &", f"echo $DEQUE_NODE >>{idle.work}/removed"
        words = ("pool", "add", "cloud", "--max-nodes", 2, "--idle-period", "1s", "--add-command", add)
        assert "--remove-command and --shape" in idle.refused(*words)
        idle(*words, "--remove-command", remove, "--shape", "gpus=2, CPUs=4, memory=8GiB")
        yield lab


def node_names(deque):
    return [node["name"] for node in deque.api("GET", "nodes")]


def test_a_pool_whose_command_fails_says_why_and_tries_again(idle, elastic):
    assert "the most that one node has is 2" in idle.refused("submit", "--gpus", 4, "--", "true")
    no_quota = idle.write("no-quota", "")
    job_id = idle.submit("-t", "gpu-2", "--", "true")
    wait_for(lambda: "code 1: no quota" in idle.json("pool", "show", "cloud")["trouble"], "the failure to show")
    wait_for(lambda: "tried again in" in idle.job(job_id)["reason"], lambda: idle.job(job_id))
    no_quota.unlink()
    idle.until(job_id, "succeeded")


def test_a_pool_grows_to_its_maximum_and_shrinks_to_its_minimum(idle, elastic):
    idle.until(first := idle.submit("-t", "gpu-2", "--", idle.gate("a")), "running")
    others = [idle.submit("-t", "gpu-2", "--", idle.gate("b")) for _ in range(2)]
    idle.until(others[0], "running")
    assert (len(node_names(idle)), idle.job(others[1])["state"]) == (2, "pending")

    elastic.restart_controller()
    idle.open("b")
    idle.until(others[1], "succeeded")
    busy = node_of(idle, first)
    wait_for(lambda: node_names(idle) == [busy], "the idle node to go")
    removed = idle.work / "removed"
    assert busy not in wait_for(lambda: removed.exists() and removed.read_text(), "its command to run")
    idle("pool", "set", "cloud", "--min-nodes", 2)
    wait_for(lambda: len(node_names(idle)) == 2, "the minimum")
    idle.open("a")
    idle.until(first, "succeeded")
    idle("pool", "set", "cloud", "--min-nodes", 0)
    wait_for(lambda: len(idle.api("GET", "tokens")) == 1 and not node_names(idle), "all to go")


def test_a_pool_adds_only_one_node_for_a_job_that_none_can_run(idle, elastic):
    ghost = {"DEQUE_URL": elastic.url, "DEQUE_TOKEN": idle("token", "create", "--user", "ghost")}
    stuck = idle.submit("--", "true", env=ghost)
    wait_for(lambda: "adds no node for it. ghost has no account" in idle.job(stuck)["reason"], lambda: idle.job(stuck))
    wait_for(lambda: not node_names(idle), "the useless node to go")
    assert "ghost has no account" in idle.refused("submit", "--", "true", env=ghost)
    assert (idle.work / "calls").read_text() == "add\n"


def test_a_backup_is_restored_while_its_jobs_still_run(idle):
    with team(idle, apart=False) as lab:
        lab.agent("one", *ONE_GPU)
        idle.succeed("--", "echo old; echo kept >$DEQUE_OUTPUT/f; ln -s /etc/shadow $DEQUE_OUTPUT/link")
        idle.until_logged(running := idle.submit("--gpus", 1, "--", f"echo a; {idle.gate('a')}; echo b"), "a")
        waiting = idle.submit("--gpus", 1, "--snapshot", "--", "true")
        revoked = idle.api("POST", "tokens", {"user": "ada"})["id"]
        idle("backup", file := idle.work.parent / "backup.tar")
        assert os.stat(file).st_mode & 0o077 == 0
        assert "already runs" in idle.refused("restore", file)
        idle("token", "revoke", revoked)

        idle.kill_controller()
        former = idle.home.rename(idle.home.with_name("former"))
        (cut := idle.work / "cut.tar").write_bytes(file.read_bytes()[:-12000])
        assert "Nothing was changed" in idle.call("restore", cut).stderr
        assert "no database that opens" in idle.call("restore", file, "--former-home", idle.work).stderr
        said = idle.call("restore", file, "--former-home", former).stderr
        assert ("1 job was waiting" in said, "1 job ran on other nodes" in said) == (True, True)
        idle.serve(*lab.flags).open("a")
        idle.until(running, "succeeded")
        assert (idle.log(1), idle.log(running), idle.job(waiting)["held"]) == ("old\n", "a\nb\n", True)
        assert [file["path"] for file in idle.api("GET", "jobs/1/outputs")] == ["f"]
        assert revoked not in [token["id"] for token in idle.api("GET", "tokens")]
        idle("release", waiting)
        idle.until(waiting, "succeeded")
        assert idle.submit("--", "true") > 100_000


@pytest.mark.parametrize("route", ["agents/line", "status"])
def test_a_caller_that_is_gone_before_its_request_is_read_leaves_nothing(idle, route):
    with team(idle, "--no-local", apart=False) as lab:
        controller = psutil.Process(idle.pid())
        if route == "status":
            family, fields = socket.AF_UNIX, ""
            address = next(one.laddr for one in controller.net_connections("unix") if one.laddr)
        else:
            family, fields = socket.AF_INET, f"Authorization: Bearer {lab.token}\r\nUpgrade: deque-tunnel\r\n"
            address = "127.0.0.1", int(lab.url.rpartition(":")[2])
        with socket.socket(family) as caller:
            caller.connect(address)
            idle.api("GET", "status")  # by when the controller waits for the caller's request
            controller.suspend()
            wait_for(lambda: controller.status() == psutil.STATUS_STOPPED, "the controller to pause")
            caller.sendall(f"GET /api/v1/{route} HTTP/1.0\r\n{fields}\r\n".encode())
        controller.resume()
        assert idle.api("GET", "nodes") == []
        wait_for(lambda: {one.status for one in controller.net_connections()} == {"LISTEN"}, "its sockets to close")
        assert "Traceback" not in (idle.work.parent / "serve.log").read_text()
