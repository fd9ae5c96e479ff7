"""`deque pool` with a real controller, whose provider is the stand-in for Compute Engine."""

import pytest

from tests.rig import clouds, gce
from tests.support import Deque, wait_for

pytestmark = pytest.mark.slow


def test_a_cloud_pool_from_its_adding_to_its_deletion(tmp_path):
    with clouds.no_route_out() as patch, clouds.gce_server(patch, tmp_path) as google:
        deque = Deque(tmp_path)
        deque.may_fork = False
        try:
            deque.serve("--gpu-ids", "")
            where = "--gcp", "--project", gce.PROJECT, "--region", gce.REGION
            assert "Add --aws or --gcp" in deque.call("pool", "add", "cloud", "--spot").stderr
            types = "--instance-type", "g2-standard-24,g2-standard-4", "--price", "g2-standard-4=0.7"
            deque("pool", "add", "cloud", *where, *types, "--max-nodes", "2", "--max-node-hours", "10")
            assert "add --pool cloud" in deque.refused("submit", "--gpus", "1", "--", "true")

            google.launch_errors[gce.ZONES[0]] = "ZONE_RESOURCE_POOL_EXHAUSTED", "None is free."
            job = deque.submit("--template", "cloud-gpu-1", "--time", "1h", "--", "true")
            wait_for(lambda: google.instances, "a machine")
            deque.kill_controller()
            ((zone, name),) = google.instances
            deque.serve(*deque.flags)
            wait_for(lambda: name in deque.api("GET", "pools/cloud")["machines"], "the machine to be found again")
            shown = deque("pool", "show", "cloud")
            assert "g2-standard-4: 1 GPU (L4, 22888MiB), 4 CPUs, 14592MiB, 0.7 an hour" in shown
            assert (list(google.instances), zone) == ([(zone, name)], gce.ZONES[1])
            assert google.instances[zone, name]["machineType"].endswith("/g2-standard-4")

            deque("cancel", job)
            deque("pool", "delete", "cloud")
            assert (google.instances, google.firewalls) == ({}, {})
        finally:
            deque.close()
