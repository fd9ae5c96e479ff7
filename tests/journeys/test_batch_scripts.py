"""Each script of tests/batch_scripts, on a real Slurm and on Deque. Both must leave the same files, and end alike.

Those named long-* wait for a time limit, so only `make test-batch-scripts` runs them.
"""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.rig.slurm import PROMPT, slurm
from tests.support import Deque, wait_for
from tests.support.team import Agent, team

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("batch-scripts"), pytest.mark.timeout(900)]
FOLDER = Path(__file__).parent.parent / "batch_scripts"
NAMES = sorted(p.stem for p in FOLDER.glob("*.sh") if os.environ.get("TEST_LONG_SCRIPTS") or "long-" not in p.name)
NODE = ("--gpu-ids", "0,1", "--cpus", "8", "--memory", "8GiB")
VARIABLES = {"FROM_SHELL": "here", "PATH": f"{FOLDER}:/usr/bin:/bin"}
STATES = {"COMPLETED": "succeeded", "FAILED": "failed", "TIMEOUT": "timed_out", "CANCELLED": "cancelled"}
IDS = re.compile(r"(?<!\d)(0*)10[0-2]\d\d(?!\d)")
OWN_WORDS = re.compile(r"(?m)^(srun|slurmstepd\S*): .*\n")


def prepared(root, name):
    (folder := root / name / "work").mkdir(parents=True)
    (folder / "logs").mkdir()
    (folder / "old.txt").write_text("old\n")
    shutil.copy(FOLDER / f"{name}.sh", folder)
    return folder


def files_in(folder):
    """With every job's id alike, and without what srun itself says."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".sh"]
    return {
        IDS.sub(r"\1ID", str(path.relative_to(folder))): IDS.sub(r"\1ID", OWN_WORDS.sub("", path.read_text()))
        for path in files
    }


class OnSlurm:
    def __init__(self, cluster, root, names):
        self.cluster, self.folders = cluster, {name: prepared(root, name) for name in names}
        self.ids = {
            name: cluster("sbatch", "--parsable", f"{name}.sh", "a b", cwd=folder, env=VARIABLES).strip()
            for name, folder in self.folders.items()
        }

    def ends(self, name):
        def ended():
            shown = self.cluster("scontrol", "-o", "show", "job", self.ids[name])
            self.cluster.call("scontrol", "update", f"JobId={self.ids[name]}", "StartTime=now")  # after a requeue
            found = re.findall(r"JobState=(\w+).* ExitCode=(\d+)", shown)
            return all(state in STATES for state, _ in found) and found

        found = wait_for(ended, lambda: self.cluster("squeue"), timeout=800)
        return sorted((STATES[state], int(code) if state == "FAILED" else 0) for state, code in found)


class OnDeque:
    def __init__(self, deque, names):
        self.deque, self.folders = deque, {name: prepared(deque.work, name) for name in names}
        self.ids = {
            name: deque("submit", f"{name}.sh", "a b", cwd=folder, env=VARIABLES).split()
            for name, folder in self.folders.items()
        }

    def ends(self, name):
        jobs = [self.deque.until(job_id, timeout=800) for job_id in self.ids[name]]
        return sorted((job["state"], job["exit_code"] if job["state"] == "failed" else 0) for job in jobs)


@pytest.fixture(scope="module")
def both(request, tmp_path_factory):
    """All the chosen scripts are submitted at once, to two nodes of each."""
    names = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    root = tmp_path_factory.mktemp("batch")
    (root / "empty.conf").touch()  # so that a command of the real Slurm's, if one were found, would reach nothing
    deque = Deque(root / "deque", SLURM_CONF=str(root / "empty.conf"))
    with slurm(settings=f"{PROMPT}FirstJobId=10001\n") as cluster, team(deque) as lab:
        on_slurm = OnSlurm(cluster, root / "slurm", names)
        for name in ("node1", "node2"):
            Agent(lab, name, NODE, lab.net.host(name), {}).start()
            deque.api("PUT", f"nodes/{name}", {"gpu_model": "Tesla V100-SXM2-32GB"})
        # From here on, ids are long enough to be told from other numbers.
        deque("submit", "--hold", "--sweep", "n=1..10000", "--", "echo", "{n}")
        yield on_slurm, OnDeque(deque, names)


@pytest.mark.parametrize("name", NAMES)
def test_a_script_does_the_same_on_both(both, name):
    on_slurm, on_deque = ((side.ends(name), files_in(side.folders[name])) for side in both)
    assert on_deque[1] == on_slurm[1]
    assert on_deque[0] == on_slurm[0]
