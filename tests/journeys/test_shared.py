"""A shared controller, with real accounts."""

import asyncio
import grp
import json
import os
import subprocess

import pytest

from jupyter_deque.node.accounts import account_named
from jupyter_deque.node.sockets import connect_to_job
from tests.support.lab import member, public_deque
from tests.support.packages import wheel

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shared")]


@pytest.fixture(scope="module")
def admin():
    with public_deque() as deque:
        (deque.work / "data/open").mkdir(parents=True)
        (deque.work / "data/open").chmod(0o777)
        deque.configure(container_engine="false")  # these jobs are refused before any engine is asked
        yield deque.serve("--shared", "--gpu-ids", "0,1", "--mount-root", deque.work / "data")


@pytest.fixture(scope="module")
def one(admin):
    with member(admin) as deque:
        yield deque


@pytest.fixture(scope="module")
def other(admin):
    with member(admin) as deque:
        yield deque


def test_a_job_has_its_submitters_rights_and_others_see_only_what_it_holds(admin, one, other):
    job_id = one.submit(
        "--gpus", 1, "--", f"id -u; id -G; cat {admin.home}/deque.sqlite; echo hunter2 > $DEQUE_OUTPUT/a"
    )
    job = one.until(job_id, "succeeded")
    assert one.log(job_id).startswith(f"{one.uid}\n{one.gid}\ncat: ")
    assert job["spec"]["time_limit"] == "1d"
    seen = other.json("show", job_id)
    assert (seen["user"], seen["spec"]["resources"]["gpus"]) == (one.name, 1)
    assert "hunter2" not in str(seen) + other("list") + other("show", job_id)
    for words in (["logs"], ["cancel"], ["delete"], ["rerun"], ["extend", "1h"], ["fetch", "got"]):
        assert f"is {one.name}'s" in other.refused(words[0], job_id, *words[1:])
    assert "Permission denied" in other.succeed("--", f"cat {job['output']}/a; true")
    assert "Only an admin" in other.refused("stop") + other.refused("pool", "set", "default")


def test_a_folder_that_its_submitter_cannot_read_gives_no_traceback(admin, one):
    (closed := admin.write("closed/a.py", "").parent).chmod(0o700)
    assert "Traceback" not in one.call("submit", "--hold", "--", "true", cwd=closed).stderr


def test_a_steps_inputs_are_read_only_and_go_when_it_ends(admin, one, other):
    steps = {
        "a": {"command": "mkdir $DEQUE_OUTPUT/d; echo made > $DEQUE_OUTPUT/d/f"},
        "b": {"command": "cd $DEQUE_INPUTS/a; cat d/f; ! rm -f d/f && ! touch new", "after": ["a"]},
    }
    one.write("flow.yaml", json.dumps({"steps": steps}))
    flow = one.json("submit", "flow.yaml")
    job = one.until(flow["steps"][1]["job"], "succeeded")
    assert one("logs", job["id"]).startswith("made\nrm: ")
    assert list(admin.home.glob(f"jobs/*/{job['id']}/scratch/steps")) == []
    assert f"is {one.name}'s" in other.refused("fetch", f"f{flow['id']}", "got")


def test_a_link_in_place_of_an_output_gives_nothing(admin, one):
    admin.write("secret/a", "secret").parent.chmod(0o700)
    one.until(job_id := one.submit("--output", "out", "--", f"rmdir out; ln -s {admin.work}/secret out"), "succeeded")
    assert "Permission denied" in one.refused("fetch", job_id, "got")
    assert list(one.work.glob("got/*")) == []


def test_templates_are_private_to_users_and_groups(admin, one, other):
    admin.write("t.yaml", "environment: {variables: {KEY: hunter2}}")
    admin("template", "set", "by-user", "t.yaml", "--users", one.name)
    admin("template", "set", "by-group", "t.yaml", "--groups", grp.getgrgid(one.gid).gr_name)
    for name in ("by-user", "by-group"):
        assert one.succeed("-t", name, "--", "echo $KEY") == "hunter2\n"
        assert name not in other("template", "list")
        assert "There is no template" in other.refused("submit", "-t", name, "--", "true")
    assert "hunter2" not in one("template", "export", "by-user")
    assert "Ask them, or an admin" in one.refused("template", "delete", "by-user")
    assert "is built in" in one.refused("template", "set", "gpu-1", "--users", one.name)


@pytest.mark.parametrize("field", ["security_context: {capabilities: [IPC_LOCK]}", "resources: {devices: [/dev/fuse]}"])
def test_only_an_admin_sets_a_security_context_or_devices(one, field):
    one.write("job.yaml", f"command: ls\n{field}")
    assert "Only an admin may set" in one.refused("submit", "job.yaml")
    assert "Only an admin may set" in one.refused("template", "set", "mine", "job.yaml")


def test_a_user_mounts_only_beneath_the_roots_after_links_are_resolved(admin, one):
    data = admin.work / "data"
    (data / "open/link").symlink_to("/etc")
    (data / "closed/inside").mkdir(parents=True)
    (data / "closed").chmod(0o700)
    (admin.work / "data-more").mkdir()
    for path in ("/etc", f"{data}/open/link", f"{data}/../data-more", f"{data}-more", f"{data}/open/link/.."):
        assert f"Mounts must lie beneath: {data}" in one.refused(
            "submit", "--image", "i", "--mount", f"{path}:/x", "--", "ls"
        )
    assert "Permission denied" in one.refused(
        "submit", "--image", "i", "--mount", f"{data}/closed/inside:/x", "--", "ls"
    )
    assert "There is no" in one.refused("submit", "--image", "i", "--mount", f"{data}/typo:/x", "--", "ls")
    one("template", "set", "sly", one.write("t.yaml", "bind_mounts: [/etc:/x]"))
    assert "may not be mounted" in one.refused("submit", "-t", "sly", "--image", "i", "--", "ls")
    admin("template", "set", "homes", admin.write("t.yaml", f"bind_mounts: ['{data}/open/{{user}}:/x']"))
    (data / "open" / one.name).symlink_to("/etc")
    assert "which leads to /etc" in one.refused("submit", "-t", "homes", "--image", "i", "--", "ls")


def test_an_admins_environment_is_built_once_for_everyone(admin, one, other):
    wheel(admin.work / "wheels", "tiny")
    admin("environment", "set", "ours", admin.write("r.txt", "--no-index\n-f wheels\ntiny"))
    line = "python -c 'import os, tiny; print(os.access(tiny.__file__, os.W_OK))'"
    assert one.succeed("--snapshot", "--environment", "ours", "--", line).endswith("is built.\nFalse\n")
    assert other.succeed("--environment", "ours", "--", line) == "False\n"
    assert len(os.listdir(admin.home / "builds")) == 1


def test_a_personal_controller_admits_nobody_else():
    with public_deque() as owner, member(owner.serve()) as stranger:
        assert "Permission denied" in stranger.call("list").stderr


def test_queues_are_private_and_fair_between_real_users(admin, one, other):
    admin("queue", "set", "ones", "--users", one.name)
    assert f"is not open to {other.name}" in other.refused("submit", "--queue", "ones", "--", "true")
    assert "Only an admin" in one.refused("queue", "set", "ones", "--priority", 9)
    assert "allows 3d" in one.refused("submit", "--time", "4d", "--", "true")
    assert "A webhook must start with" in one.refused("submit", "--notify-to", "http://127.0.0.1:1/", "--", "true")

    admin("queue", "set", "fair", "--policy", "fair")
    running = one.submit("--queue", "fair", "--gpus", 2, "--", one.gate("fair"))
    heavy, light = (user.submit("--queue", "fair", "--gpus", 2, "--", "true") for user in (one, other))
    assert [admin.job(job_id)["place"] for job_id in (heavy, light)] == [2, 1]
    one.open("fair")
    one("wait", running, heavy, light)
    assert admin.job(light)["ended_at"] <= admin.job(heavy)["started_at"]


def test_only_the_owner_reaches_into_a_job(admin, one, other):
    job_id = one.submit("--", f"ln -s {one.env['DEQUE_URL'][7:]} $DEQUE_SOCKETS/kernel; echo $DEQUE_SOCKETS; sleep 999")
    one.until_logged(job_id, "\n")
    assert one("exec", job_id, "--", "id", "-u", stdin=subprocess.DEVNULL) == f"{one.uid}\n"
    for stranger in (other, admin):
        assert "only they can reach into it" in stranger.refused("exec", job_id, "--", "id")
        assert "only they can reach into it" in stranger.refused("port-forward", job_id, 1)
    folder = one.log(job_id).strip()
    assert "Permission denied" in other.succeed("--", f"ls {folder}; true")
    with pytest.raises(PermissionError):  # the controller would speak to itself there, as root
        asyncio.run(connect_to_job(account_named(one.name), folder, "kernel"))
    one("cancel", job_id)


def test_a_clone_has_its_sources_variables_and_shows_only_those_that_its_owner_set(admin, one):
    admin("template", "set", "keyed", admin.write("t.yaml", "environment: {variables: {KEY: hunter2, MODE: slow}}"))
    one("template", "clone", "keyed", "my-keyed")
    one.write("mine.yaml", one("template", "export", "my-keyed").replace("MODE: '***'", "MODE: fast"))
    one("template", "set", "my-keyed", "mine.yaml")
    one("template", "clone", "my-keyed", "again")
    assert one.succeed("-t", "again", "--", "echo $KEY $MODE") == "hunter2 fast\n"
    assert "KEY: '***'\n    MODE: fast" in one("template", "export", "again")
