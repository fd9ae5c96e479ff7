"""The released version hands its pods over to this one: one that runs its job, and one that has yet to begin."""

import pytest

from tests.journeys import test_kubernetes
from tests.journeys.test_released import install_release, install_this_version
from tests.support import wait_for

cluster, cloud = test_kubernetes.cluster, test_kubernetes.cloud
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


def test_each_job_runs_once(cloud, tmp_path):
    install_release(installed := tmp_path / "installed")
    cloud.deque.env["PYTHONPATH"] = str(installed)
    deque = cloud.start()
    line = "echo began; until [ -e /tmp/open ]; do sleep 0.1; done; echo saved >$DEQUE_OUTPUT/result"
    running = deque.submit(*test_kubernetes.SMALL, "--", line)
    deque.until_logged(running, "began", timeout=120)
    pending = deque.submit(*test_kubernetes.SMALL, "--mount", "claim:late:/data", "--", "echo ran >>/data/runs")
    wait_for(lambda: "late" in deque.job(pending)["reason"], lambda: deque.job(pending))
    assert "jupyter_deque.machine" in cloud.pod(pending)["spec"]["containers"][0]["command"][3]

    deque("stop")
    install_this_version(installed)
    volume = cloud.claim("late")
    deque.serve("--no-local")

    attempts = deque.until(pending, "succeeded", timeout=120)["attempts"]
    assert ([one["outcome"] for one in attempts], (volume / "runs").read_text()) == (
        ["preempted", "succeeded"],
        "ran\n",
    )
    cloud.kubectl("exec", cloud.pod(running)["metadata"]["name"], "--", "touch", "/tmp/open")
    assert len(deque.until(running, "succeeded", timeout=120)["attempts"]) == 1
    deque("fetch", running, "out")
    assert (deque.log(running), (deque.work / "out/result").read_text()) == ("began\n", "saved\n")
    cloud.nothing_is_left()
