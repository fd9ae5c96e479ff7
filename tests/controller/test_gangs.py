"""Jobs of several nodes start whole, and end as one."""

import pytest

from tests.controller.fakes import node


@pytest.fixture
def bench(make_bench):
    return make_bench(node("a"), node("b"), node("c"))


def gang(bench, framework="pytorch", **spec):
    return bench.submit(distributed={"nodes": 3, "framework": framework}, **spec)


def test_a_gang_waits_for_all_its_nodes_and_then_learns_its_peers(bench):
    single, job_id = bench.submit(), gang(bench)
    assert bench.backend.started == ["jobs-1-1-0"]
    bench.end(single)
    orders = [bench.backend.orders[bench.backend.task_of(job_id, rank)] for rank in range(3)]
    assert all([peer.address for peer in order.peers] == [one.node for one in orders] for order in orders)


@pytest.mark.parametrize(
    ("framework", "ends", "state", "reason"),
    [
        ("pytorch", {0: 0, 1: 0, 2: 0}, "succeeded", ""),
        ("pytorch", {0: 0, 1: 0}, "running", ""),
        ("pytorch", {1: 4}, "failed", "Rank 1, on b, failed first. Exited with code 4."),
        ("pytorch", {0: 0, 2: "lost"}, "failed", "Rank 2, on c, failed first. Lost"),
        ("pytorch", {2: "timed_out"}, "timed_out", "time limit"),
        ("mpi", {0: 0}, "succeeded", ""),
        ("mpi", {0: 5}, "failed", "Exited with code 5."),
        ("ray", {1: 1}, "failed", "Rank 1, on b, failed first."),
    ],
)
def test_the_first_failure_or_the_leads_end_decides(bench, framework, ends, state, reason):
    job_id = gang(bench, framework)
    for rank, how in ends.items():
        bench.end(job_id, how, rank)
    assert bench.state(job_id) == state
    assert reason in bench.job(job_id)["reason"]


def test_a_rank_that_has_ended_frees_its_own_node_alone(bench):
    job_id, first, second = gang(bench), bench.submit(), bench.submit()
    bench.end(job_id, 0, rank=1)
    assert (bench.job(first)["attempts"][0]["tasks"][0]["node"], bench.state(second)) == ("b", "pending")


def test_a_retry_starts_only_when_every_rank_has_gone(bench):
    bench.backend.obeys_stops = False
    bench.end(job_id := gang(bench, retries=1), 1, rank=0)
    bench.end(job_id, "stopped", rank=1)
    bench.later(60)
    assert (bench.state(job_id), len(bench.backend.started)) == ("stopping", 3)
    bench.end(job_id, "stopped", rank=2)
    bench.later(60)
    assert (bench.outcomes(job_id), len(bench.backend.started)) == (["failed", None], 6)
