"""Jobs under real Apptainer, as an account with no privileges."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.rig.apptainer import apptainer
from tests.rig.images import Registry
from tests.support import command_of, wait_for
from tests.support.engines import OFFLINE
from tests.support.lab import member, public_deque
from tests.support.packages import wheel
from tests.support.services import check_that_a_container_keeps_to_its_version

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("apptainer")]
PROBE = """
import getpass, json, os, tiny
for path in ("~/a", "/tmp/large", "/dev/shm/large", "made"):
    open(os.path.expanduser(path), "wb").write(bytes(2**27 if "large" in path else 1))
print(json.dumps([getpass.getuser(), os.listdir("/data"), os.access("/data", os.W_OK), dict(os.environ)]))
"""


@pytest.fixture(scope="module")
def lab():
    with apptainer() as program, public_deque(**OFFLINE) as admin:
        (data := admin.work.parent / "a,b").mkdir()
        data.chmod(0o777)
        admin.env |= {
            "APPTAINER_CACHEDIR": str(admin.work.parent / "cache"),
            "APPTAINER_NOHTTPS": "1",
            "TMPDIR": "/tmp",
        }
        admin.env["APPTAINER_USERNS"] = "1"  # for root's own job, which would ask for capabilities that CI may lack
        admin.configure(container_engine=str(program))
        admin.serve("--gpu-ids", "0,1", "--cpus", "8", "--shared", "--mount-root", data)
        registry = Registry(admin.work.parent / "registry")
        try:
            registry.serve()
            with member(admin) as user:
                yield SimpleNamespace(admin=admin, user=user, data=data, registry=registry, image=registry.publish())
        finally:
            registry.close()


def scratch_of(user):
    return [path for path in Path("/tmp").glob("deque-container-*") if path.owner() == user.name]


def test_an_image_is_pulled_and_runs_as_the_user_with_its_requirements_mounts_and_gpus(lab):
    user = lab.user
    other = user.submit("--gpus", 1, "--", user.gate("other"))
    user.until(other, "running")
    (lab.data / "seen").touch()
    wheel(user.work / "wheels", "tiny")
    user.write("requirements.txt", "--no-index\n-f wheels\ntiny")
    user.write("probe.py", PROBE)
    words = ["--image", lab.image, "--requirements", "requirements.txt", "--mount", f"{lab.data}:/data:ro"]
    job_id = user.submit(*words, "--gpus", 1, "-e", "SET=$(a)\n'b", "probe.py", env={"MINE": "1"})
    job = user.until(job_id, "succeeded", timeout=240)
    *facts, variables = json.loads(user.log(job_id).splitlines()[-1])
    assert facts == [user.name, ["seen"], False]
    assert variables.items() >= {"SET": "$(a)\n'b", "CUDA_VISIBLE_DEVICES": "1"}.items()
    assert "MINE" not in variables
    assert os.stat(user.work / "made").st_uid == user.uid
    assert job["provenance"]["image_digest"].startswith(f"{lab.image}@sif:")
    assert scratch_of(user) == []
    user.open("other")


@pytest.mark.parametrize("who", ["user", "admin"])  # where only root may use FUSE, one unpacks and one mounts the image
def test_it_takes_a_terminal_a_warning_and_its_grace(lab, who):
    user = getattr(lab, who)
    traps = f"trap 'echo warned' USR1; trap 'echo saving; {user.gate('saved')}; /bin/echo saved; exit' TERM"
    user.write("saves.sh", f"{traps}; echo hi >/tmp/note; echo ready; while :; do sleep 999 & wait; done")
    job_id = user.submit("--image", lab.image, "--time", "1h", "--warning", "1s", "--", "bash saves.sh; true")
    user.until_logged(job_id, "ready")
    (runner,) = (one for one in lab.admin.processes() if "apptainer_runner import run" in " ".join(command_of(one)))
    runner.send_signal(signal.SIGUSR1)  # as the keeper would, in an hour
    user.until_logged(job_id, "warned")
    assert user("exec", job_id, "--", "cat /tmp/note", stdin=subprocess.DEVNULL) == "hi\n"
    user("cancel", job_id)
    user.until_logged(job_id, "saving")
    user.open("saved")
    assert user.until(job_id, "cancelled")["exit_code"] == 143
    assert user.log(job_id).endswith("saved\n")


def test_an_images_file_runs_within_its_memory_and_an_exact_rerun_sees_that_it_has_changed(lab):
    user = lab.user
    user.until(user.submit("--image", lab.image, "--", "true"), "succeeded")
    (pulled,) = lab.admin.home.glob("images/*.sif")
    shutil.chown(file := Path(shutil.copy(pulled, user.work / "own.sif")), user.uid)
    grows = "python3 -c \"import time; data = b'x' * 900_000_000; time.sleep(999)\""
    job = user.until(user.submit("--image", file, "--memory", "600MB", "--", grows), "failed")
    assert job["reason"].startswith("Ran out of memory: it used more than its 600MB.")
    wait_for(lambda: not scratch_of(user), "its temporary files to go")
    with file.open("r+b") as image:
        image.seek(48)  # its id
        image.write(bytes(16))
    again = user.until(int(user("rerun", job["id"], "--exact")), "failed")
    assert again["reason"].startswith(f"The image {file} is no longer the one that the job had.")


@pytest.mark.extended
def test_a_replica_keeps_to_its_version_and_writes_home_as_it_runs(lab):
    check_that_a_container_keeps_to_its_version(lab.user, lab.image)


def test_an_image_that_cannot_be_had_says_why(lab):
    user, missing = lab.user, f"{lab.registry.address}/deque-test:missing"
    (private := lab.data.parent / "private.sif").touch(0o600)
    reasons = {missing: f"Could not get the image {missing}: ", private: "Permission denied"}
    for image, reason in reasons.items():
        assert reason in user.until(user.submit("--image", image, "--", "true"), "failed")["reason"]
    assert "absolute path" in user.refused("submit", "--image", "own.sif", "--", "true")
