"""The slower checks of one server's cgroups and fences."""

import re

import pytest

from tests.machines import test_server
from tests.machines.server import CARDS, DENIED, SLICED
from tests.support import wait_for

booted, server = test_server.booted, test_server.server
pytestmark = pytest.mark.timeout(1200)


def test_a_driver_that_fails_inside_the_fence_gets_none(server):
    server.set_gpus(*CARDS, *SLICED, cuda="fence")
    assert "With the fence: cuInit gave error 304" in server.attempt("deque doctor --gpu", "admin")[1]
    assert "the self-test passed only without the fence" in server.json("node list")[0]["enforcement"]["summary"]
    assert server.run("ada", "--gpus 1", DENIED) == "\n"
    server.set_gpus(*CARDS, *SLICED, driver="590.2")
    server.until("deque node show gpu1 | grep 'holds its GPUs'", "ada")


def test_busy_jobs_share_a_cpu_as_they_asked_also_across_a_restart(server):
    spin = "taskset -c 0 perl -e '1 while 1'"
    small, small_cgroup = server.start("ada", "--cpus 0.25", f"{spin} & {spin} & {spin}")
    server("systemctl restart deque; systemctl daemon-reload")
    large, large_cgroup = server.start("bo", "--cpus 1.5", spin)

    def used_s():
        stats = server(f"cat {small_cgroup}/cpu.stat {large_cgroup}/cpu.stat")
        assert re.findall(r"nr_throttled (\d+)", stats) == ["0", "0"]
        return [int(figure) / 1e6 for figure in re.findall(r"usage_usec (\d+)", stats)]

    before = wait_for(lambda: now if (now := used_s())[1] > 1 else None, "the large job to spin")
    after = wait_for(lambda: now if (now := used_s())[1] > before[1] + 3 else None, "it to have had 3 s")
    assert (after[1] - before[1]) / (after[0] - before[0]) == pytest.approx(6, rel=0.4)
    server(f"deque cancel {small} {large}", "admin")


def test_a_fork_bomb_leaves_its_owners_other_jobs_alone(server):
    bomb, cgroup = server.start("ada", "", "perl -e 'defined fork or sleep 1 while 1'")
    server.until(f"grep -v 'max 0' {cgroup}/pids.events")
    assert server.run("ada", "", "for n in 1 2 3; do /bin/echo -n $n & wait; done") == "123"
    server(f"deque cancel {bomb}", "ada")
    assert server.ended(bomb)["state"] == "cancelled"
    assert server.attempt("pgrep perl")[0] == 1
