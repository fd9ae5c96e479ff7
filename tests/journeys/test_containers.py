"""Jobs in real Docker and Podman, rootful and rootless."""

import json
import os
import pwd
import shutil
import signal
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import alive, engines, wait_for
from tests.support.bystander import bystander
from tests.support.kernels import kernel
from tests.support.lab import member, public_deque
from tests.support.notebooks import executed, notebook
from tests.support.packages import wheel
from tests.support.services import (
    Served,
    check_that_a_container_keeps_to_its_version,
    check_that_replicas_share_their_state,
)

engine = engines.engine
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("containers")]
on_every_engine = pytest.mark.parametrize("engine", engines.ENGINES, indirect=True)
FLAGS = ["--gpu-ids", "0,1", "--cpus", "8"]


@pytest.fixture(scope="module")
def admin(engine):
    """A rootful engine serves a shared controller, and a rootless one its user's own."""
    with public_deque(engine.user, **engine.env) as deque:
        deque.data = deque.work.parent / "data"
        deque.data.mkdir()
        shutil.chown(deque.data, engine.user or "root")
        deque.flags = FLAGS if engine.user else [*FLAGS, "--shared", "--mount-root", deque.data]
        yield deque.serve(*deque.flags)
        assert engine.run("ps", "--all", "--quiet") == ""


@pytest.fixture(scope="module")
def user(engine, admin):
    if engine.user:
        admin.name, admin.uid = engine.user, pwd.getpwnam(engine.user).pw_uid
        yield admin
    else:
        with member(admin) as deque:
            yield deque


@on_every_engine
@pytest.mark.extended_for("podman", "rootless")
def test_a_commands_port_is_private_in_a_container_too(engine, user):
    command = ("--", "python3", "-m", "http.server", "$PORT")
    service = json.loads(user("service", "up", "files", "--wait", "--image", engine.image, "--json", *command))
    user.until_logged(service["replicas"][0]["job"], "Only those whom Deque lets in can reach it.")
    user("service", "down", "files")
    user.until(service["replicas"][0]["job"], "cancelled")


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_function_is_served_from_a_container_and_a_stop_lets_its_call_finish(engine, user):
    call = f"os.system('touch began; {user.gate('call')}')"
    user.write("model.py", f"import os\ndef predict(x):\n    return [x, {call}, os.path.exists('/.dockerenv')]")
    service = user.json("service", "up", "it", "--wait", "--image", engine.image, "--json", "model.py:predict")
    job_id, token = service["replicas"][0]["job"], user("service", "token", "it").strip()
    request = urllib.request.Request(service["url"], b"21", {"Authorization": f"Bearer {token}"})
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(urllib.request.build_opener(urllib.request.ProxyHandler({})).open, request, timeout=100)
        wait_for((user.work / "began").exists, "the call to begin")
        user("cancel", job_id)
        user.until_logged(job_id, "It is stopping")
        user.open("call")
        assert json.load(answer.result()) == [21, 0, True]
    user("service", "down", "it")
    wait_for(lambda: not engine.run("ps", "--all", "--quiet"), "its containers to go")


@on_every_engine
@pytest.mark.extended_for("podman", "rootless")
def test_a_replica_keeps_to_its_version_and_writes_home_as_it_runs(engine, user):
    check_that_a_container_keeps_to_its_version(user, engine.image)


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_replicas_in_containers_share_their_state_at_once(engine, user):
    check_that_replicas_share_their_state(user, "--image", engine.image)


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_replica_fails_rather_than_read_a_changed_file_on_a_mount(engine, admin, user):
    (table := admin.data / "table.json").write_text("old")
    options = ("--image", engine.image, "--mount", f"{admin.data}:{admin.data}:ro", "--replicas", 1, "--wait")
    served = Served(user, "mounted", *options, model=f"def predict(): return open('{table}').read()")
    assert served() == "old"
    table.write_text("new")
    wait_for(lambda: "table.json has changed since" in user("service", "show", "mounted"), "its failure")
    served.down()


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_container_among_copies_moves_and_removes_its_owners_files(engine, user):
    for name in ("gone.yaml", "moved.pt", "removed.pt"):
        user.write(name, name)
    line = "mv removed.pt $DEQUE_OUTPUT; python3 -c \"import os; os.rename('moved.pt', 'kept.pt')\"; echo new >moved.pt"
    job_id = user.submit("--hold", "--image", engine.image, "--", line)
    (user.work / "gone.yaml").unlink()
    user("release", job_id)
    user.until(job_id, "succeeded")
    assert "It works in a copy" in user.log(job_id)
    assert Path(user.job(job_id)["output"], "removed.pt").read_text() == "removed.pt"
    assert {file.name: file.read_text() for file in user.work.glob("*.pt")} == {
        "kept.pt": "moved.pt",
        "moved.pt": "new\n",
    }


def test_a_template_with_an_image_a_mount_and_requirements(engine, admin, user):
    template = f"""
resources: {{gpus: 1}}
environment: {{image: {engine.image}}}
bind_mounts: ["{admin.data}/{{user}}:/data"]
security_context: {{capabilities: [IPC_LOCK]}}
grace_period: 0.5s
"""
    admin("template", "set", "it", admin.write("it.yaml", template))
    wheel(user.work / "wheels", "tiny")
    user.write("requirements.txt", "--no-index\n-f wheels\ntiny")
    script = "trap '' TERM; python -c 'import tiny; print(tiny.VERSION)' | tee /data/a $DEQUE_OUTPUT/b c; sleep 999"
    user.write("train.sh", f"head -c 256M /dev/zero >/dev/shm/large || exit; {script}")  # the default is large enough
    job_id = user.submit("-t", "it", "--requirements", "requirements.txt", "--time", "8s", "train.sh")
    job = user.until(job_id, "timed_out", timeout=120)
    assert job["attempts"][0]["tasks"][0]["gpus"] == ["0"]
    assert engine.run("ps", "--all", "--quiet") == ""
    for path in (admin.data / user.name / "a", f"{job['output']}/b", user.work / "c"):
        assert (os.stat(path).st_uid, os.stat(path).st_size) == (user.uid, 4)
        assert os.stat(path).st_gid == pwd.getpwuid(user.uid).pw_gid
    assert user.succeed("-t", "it", "--", "cat", "/data/a").endswith("1.0\n")


@pytest.mark.parametrize("engine", ["docker", "podman"], indirect=True)  # a rootless one has only its user's rights
@pytest.mark.parametrize("swapped", ["mine/data", "mine"])
def test_a_folder_that_becomes_a_link_after_its_check_is_mounted_as_it_was_checked(engine, admin, user, swapped):
    base = admin.data / swapped.replace("/", "-")
    for folder, text in ((base / "mine/data", "checked"), (other := base.parent.parent / "outside/data", "other")):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "which").write_text(text)
    target = other if swapped == "mine/data" else other.parent
    swap = f"mv {base / swapped} {base}/moved && ln -s {target} {base / swapped}"
    with engine.running_first(f'case "$*" in create*) {swap};; esac'):
        log = user.succeed("--image", engine.image, "--mount", f"{base}/mine/data:/data", "--", "cat /data/which")
    assert (log, (base / swapped).is_symlink()) == ("checked", True)
    assert "/deque-mounts/" not in engine.mounts()


@pytest.mark.parametrize("engine", ["docker", "rootless-podman"], indirect=True)
@pytest.mark.extended_for("rootless")
def test_code_runs_as_submitted_and_a_snapshot_leaves_the_original_alone(engine, user):
    user.write("project/.gitignore", "big")
    os.truncate(big := user.write("project/big", ""), 2**27)
    for path in (folder := big.parent, big):
        os.chown(path, user.uid, -1)
    user.write("project/a.yaml", "old")

    def held(*words):
        return user.submit("--hold", "--image", engine.image, *words, cwd=folder)

    edited, deleted = (held("--", f"cat a.yaml >{name}") for name in ("edited", "deleted"))
    snapshot = held("--snapshot", "--", "test -s big && ! echo >big")
    user.write("project/a.yaml", "new")
    for job in (edited, deleted, snapshot):
        user("release", job)
        user.until(job, "succeeded")
        (folder / "a.yaml").unlink(missing_ok=True)
    user.write("project/model.py", "WORD = 'old'")
    wait = "print('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    user.write("project/t.py", f"import os, time\n{wait}\nimport model\nassert model.WORD == 'old'")
    user.until_logged(late := user.submit("--image", engine.image, "t.py", cwd=folder), "ready")
    user.write("project/model.py", "WORD = 'new'")
    user.write("project/go", "")
    assert user.until(late, "succeeded")["provenance"]["changed_while_running"] == ["model.py"]
    assert ((folder / "edited").read_text(), (folder / "deleted").read_text()) == ("old", "old")
    assert sorted(os.listdir(folder)) == [".gitignore", "big", "deleted", "edited", "go", "model.py", "t.py"]
    shutil.rmtree(folder)


@on_every_engine
@pytest.mark.extended_for("rootless-docker")
def test_no_variables_value_is_on_the_engines_command_line(engine, admin, user):
    wheel(user.work / "wheels", "tiny")
    user.write("secret.txt", "--no-index\n-f wheels\ntiny # built with the variable")
    words = ("--image", engine.image, "--requirements", "secret.txt", "-e", "KEY", "--", "printenv KEY")
    (calls := admin.data / "calls").touch()
    calls.chmod(0o666)
    with engine.running_first(f'echo "$*" >>{calls}'):
        assert user.succeed(*words, env={"KEY": "s3cret"}).endswith("s3cret\n")
    assert ("create --name" in calls.read_text(), "s3cret" in calls.read_text()) == (True, False)


def test_an_admins_environment_is_built_in_a_users_image_with_that_users_rights(engine, admin, user):
    admin("environment", "set", "ours", admin.write("ours.txt", "--no-index\nnever-wanted; python_version < '3'"))
    prefix = user.succeed("--image", engine.image, "--environment", "ours", "--", "echo $VIRTUAL_ENV").split()[-1]
    assert os.stat(f"{prefix}/pyvenv.cfg").st_uid == user.uid


@on_every_engine
def test_whatever_the_engines_defaults_our_init_is_a_containers_first_process(engine, user):
    """It signals all that it sees. The job ends by itself, so a failure here signals nobody."""
    with engine.another_first_process():
        first = user.succeed("--image", engine.image, "--", "head", "-z", "-n2", "/proc/1/cmdline")
    assert first.endswith("/bin/sh\0/deque/payload/init.sh\0")


@on_every_engine
def test_a_container_is_the_user_with_limits_and_no_more(engine, admin, user):
    probe = """
import getpass, json, os, pwd, shutil
open(os.path.expanduser("~/writable"), "w")
open("/dev/shm/large", "wb").write(bytes(256 * 2**20))
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps([getpass.getuser(), bool(pwd.getpwuid(os.getuid())), status["NoNewPrivs"].strip(),
    shutil.disk_usage("/dev/shm").total, os.access("/pool", os.W_OK), os.path.isdir("/pool"), dict(os.environ)]))
"""
    user.write("probe.py", probe)
    (admin.data / "a,b").mkdir()
    (admin.data / "a,b").chmod(0o777)
    admin("pool", "set", "default", "--mount", f"{admin.data}/a,b:/pool:ro")
    options = ["--image", engine.image, "--shm", "2Gi", "-e", "SET=a\n'b", "probe.py"]
    *facts, variables = json.loads(user.succeed(*options, env={"MINE": "1"}))
    assert facts == [user.name, True, "1", 2**31, False, True]
    assert variables.items() >= {"SET": "a\n'b", "NVIDIA_VISIBLE_DEVICES": "void", "CUDA_VISIBLE_DEVICES": ""}.items()
    assert "MINE" not in variables


@on_every_engine
def test_a_container_outlives_the_controller_and_has_its_grace(engine, admin, user):
    user.write(
        "saves.sh", f"trap 'echo saving; {user.gate('saved')}; echo saved; exit' TERM; echo ready; sleep 999 & wait"
    )
    job_id = user.submit("--image", engine.image, "--cpus", 0.5, "--", "bash saves.sh; true")
    user.until_logged(job_id, "ready")
    (container,) = json.loads(engine.run("inspect", engine.run("ps", "--quiet").strip()))
    assert engine.user or container["HostConfig"]["NanoCpus"] == 5 * 10**8
    admin.kill_controller()
    admin.serve(*admin.flags)
    user("cancel", job_id)
    user.until_logged(job_id, "saving")
    user.open("saved")
    assert user.until(job_id, "cancelled")["exit_code"] == 143
    assert user.log(job_id).endswith("saved\n")
    assert engine.run("ps", "--all", "--quiet") == ""


def test_the_warning_signal_reaches_into_a_container(engine, user):
    user.write("warned.sh", "trap 'echo warned; exit' USR1; echo ready; sleep 999 & wait")
    job_id = user.submit("--image", engine.image, "--time", "1h", "--warning", "3590s", "--", "bash warned.sh; echo on")
    user.until(job_id, "succeeded")
    assert user.log(job_id) == "ready\nwarned\non\n"


def keepers(deque):
    return [process for process in deque.processes() if process.info["name"] == "deque-keeper"]


@pytest.mark.parametrize("engine", ["docker", "rootless-podman"], indirect=True)
@pytest.mark.extended_for("rootless")
def test_a_batch_script_has_steps_and_its_signal_in_a_container_and_says_if_it_needs_python(engine, user):
    task = 'trap "echo warned; exit" USR1; touch $SLURM_TMPDIR/a; echo up; while :; do sleep 0.1; done'
    user.write("job.sh", f"#SBATCH -n2 -t 10 --signal=USR1@3600 -o steps.out\nsrun -l bash -c '{task}'")
    job_id = user.submit("--image", engine.image, "job.sh")
    wait_for(lambda: user.log(job_id).count("up") == 2, lambda: user.log(job_id))
    user("extend", job_id, "1m")  # which earns another warning
    user.until(job_id)
    assert sorted((user.work / "steps.out").read_text().splitlines()) == ["0: up", "0: warned", "1: up", "1: warned"]

    (user.work / "tools").mkdir()
    (user.work / "tools/mkdir").symlink_to("/bin/mkdir")
    (user.work / "tools/bash").symlink_to("/bin/bash")
    bare = ("--image", engine.image, "-e", f"PATH={user.work}/tools")
    user.write("job.sh", "srun true")
    assert "needs python3, 3.10 or later, for srun" in user.until(user.submit(*bare, "job.sh"), "failed")["reason"]
    user.write("job.sh", "#SBATCH -c2\n[ -d $SLURM_TMPDIR ] && echo $SLURM_CPUS_PER_TASK")
    assert user.succeed(*bare, "job.sh") == "2\n"


@on_every_engine
def test_no_container_is_left_by_a_dead_keeper_or_an_early_cancel(engine, admin, user):
    job_id = user.submit("--image", engine.image, "--", "echo ready; sleep 999")
    user.until_logged(job_id, "ready")
    (keeper,) = keepers(admin)
    keeper.send_signal(signal.SIGKILL)
    assert user.until(job_id, "failed")["attempts"][0]["outcome"] == "lost"
    early = user.submit("--image", engine.image, "--", "sleep 999")
    user.until(early, "running")
    user.api("POST", f"jobs/{early}/cancel")
    user.until(early, "cancelled", timeout=25)
    assert engine.run("ps", "--all", "--quiet") == ""


def test_the_end_of_a_container_spares_a_shell_that_copied_its_variables(engine, admin, user):
    with bystander() as shell:
        wait_for(lambda: not keepers(admin), "any keeper that was forked before the shell to leave")
        job_id = user.submit("--image", engine.image, "--", f"echo $DEQUE_TASK; {user.gate('copied')}")
        copy = shell.pose_as(wait_for(lambda: user.log(job_id).strip(), "the task's name"))
        user.open("copied")
        user.until(job_id, "succeeded")
        assert (alive(copy), shell.answers()) == (True, True)


def test_a_pull_shows_progress_and_failures_have_plain_reasons(engine, user):
    image = engine.unpulled_image()
    grows = "python3 -c \"import time; data = b'x' * 400_000_000; time.sleep(999)\""
    job = user.until(user.submit("--image", image, "--memory", "100MB", "--", grows), "failed")
    assert job["reason"].startswith("Ran out of memory: it used more than its 100MB.")
    assert user.log(job["id"]).startswith(f"[deque] Pulling {image}.\n")
    job = user.until(user.submit("--gpus", 1, "--image", engine.missing_image, "--", "true"), "failed")
    assert (job["reason"].startswith(f"Could not get the image {engine.missing_image}: "), job["attempts"]) == (
        True,
        [],
    )
    assert user.until(user.submit("--image", engine.image, "--", "exit 7"), "failed")["exit_code"] == 7


def test_a_notebook_runs_in_an_image_from_a_snapshot(engine, user):
    user.write("nb/a.ipynb", notebook("import sys; print(sys.executable, open('data/x').read())", kernel="mine"))
    user.write("nb/data/x", "linked")
    user.write("nb/.dequeignore", "data")
    job_id = user.submit("--image", engine.notebook_image, "--snapshot", "a.ipynb", cwd=user.work / "nb")
    assert executed(user.until(job_id, "succeeded"), "a.ipynb").cells[0].outputs[0].text == "/usr/bin/python3 linked\n"
    assert "has no ipykernel" in user.until(user.submit("--image", engine.image, "nb/a.ipynb"), "failed")["reason"]


def test_exec_and_a_shell_with_a_lasting_home(engine, user):
    job_id = user.submit("--image", engine.image, "-e", "A=1", "--", "echo ready; sleep 999")
    user.until_logged(job_id, "ready")
    assert user("exec", job_id, "--", "echo $A; ls /deque", stdin=subprocess.DEVNULL) == "1\ncloudpickle\npayload\n"
    user("cancel", job_id)
    shells = [("echo kept > ~/note; exit 3", "", 3), ("cat ~/note", "kept\n", 0)]
    for typed, printed, code in shells:
        shell = user.start("shell", "--image", engine.image, stdin=subprocess.PIPE)
        assert (shell.communicate(typed)[0], shell.returncode) == (printed, code)
    user.until(job_id)


def test_a_kernel_in_a_container_parks_and_a_cell_runs_there(idle):
    with engines.running("docker") as engine:
        idle.env |= engine.env | {"PATH": f"{idle.env['PATH'].partition(':')[0]}:{engine.env['PATH']}"}
        idle("template", "set", "boxed", idle.write("t.yaml", f"environment: {{image: {engine.notebook_image}}}"))
        with kernel(idle, "deque-boxed") as run:
            assert run("import os\ndef twice(n): return 2 * n\nprint(os.path.isdir('/deque'))") == "True\n"
            idle("cancel", 1)
            idle.until(1)
            assert run("print(twice(2))") == "4\n"
        with kernel(idle, "python3") as run:
            run("%load_ext jupyter_deque\nimport os")
            run("%%deque -t boxed\nboxed = os.path.isdir('/deque')")
            assert run("print(boxed)") == "True\n"
        idle.until(2)


def test_a_stopped_engine_is_named_and_its_container_removed_later():
    with engines.running("rootless-docker") as engine, public_deque(engine.user, **engine.env) as deque:
        running = deque.serve().submit("--image", engine.image, "--", "trap '' TERM; echo ready; sleep 999")
        deque.until_logged(running, "ready")
        with engine.daemon_stopped():
            assert "The container engine stopped while the job ran" in deque.until(running, "failed")["reason"]
            job = deque.until(deque.submit("--image", engine.image, "--", "true"), "failed")
            assert job["reason"].startswith("The container engine does not answer")
        deque("stop")
        deque.serve()
        wait_for(lambda: engine.run("ps", "--all", "--quiet") == "", "the container to be removed")


def test_without_an_engine_an_image_is_refused(idle):
    idle.configure(container_engine="no-such-engine")
    assert "An image needs no-such-engine" in idle.serve().refused("submit", "--image", "x", "--", "true")


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_an_exact_rerun_keeps_its_image_though_the_tag_has_moved(engine, user):
    engine.run("tag", engine.image, moving := "localhost/moving:1")
    user.write("show.sh", 'cat "$DEQUE_INPUTS/a.txt"')
    (data := user.work.parent / "a.txt").write_text("one")
    shutil.chown(data, user.uid)
    first = user.until(user.submit("--image", moving, "--input", data, "show.sh"), "succeeded")
    engine.run("tag", engine.notebook_image, moving)
    jobs = [user.until(int(user("rerun", first["id"], *how)), "succeeded") for how in (["--exact"], [])]
    assert [job["provenance"]["image_digest"] == first["provenance"]["image_digest"] for job in jobs] == [True, False]
    assert user.log(jobs[0]["id"]) == "one"
    user("checkout", first["id"], "old")
    assert (user.work / "old/show.sh").read_text().startswith("cat")
    shutil.rmtree(user.work / "old")
