"""The scheduler's rules for jobs on several nodes."""

import random
from collections import Counter

import pytest

from jupyter_deque.scheduler.growth import nodes_wanted
from jupyter_deque.scheduler.plan import plan
from jupyter_deque.scheduler.simulator import Simulator
from jupyter_deque.scheduler.snapshot import Need, Shape, Waiting
from tests.support.scheduling import HOUR, NOON, job, node, snapshot

THREE = node("a"), node("b"), node("c")


def nodes_of(start):
    return [booking.node for booking in (start.booking, *start.others)]


def test_a_gang_stays_in_one_pool_and_its_master_goes_where_it_fits():
    nodes = node("a", pool="x"), node("b", cpus=2), node("c", cpus=8)
    (start,) = plan(snapshot(*nodes, waiting=[job(1, 4, nodes=2, lead=Need(gpus=4, millicpus=5000))]), NOON).starts
    assert (nodes_of(start), start.booking.need.millicpus, start.others[0].need.millicpus) == (["c", "b"], 5000, 1000)
    assert not plan(snapshot(*nodes, waiting=[job(1, nodes=3)]), NOON).starts


def test_a_quota_counts_all_of_a_gangs_gpus():
    decided = plan(snapshot(*THREE, waiting=[job(1, 1, "capped", nodes=2), job(2, 1, "capped")]), NOON)
    assert [start.job for start in decided.starts] == [1]


@pytest.mark.parametrize(("nodes", "victims"), [(1, []), (2, [2]), (3, [])])
def test_a_gang_preempts_only_if_that_frees_enough_nodes(nodes, victims):
    running = [job(1, 4, on="a"), job(2, 4, "spare", on="b")]
    decided = plan(snapshot(*THREE, running=running, waiting=[job(3, 4, nodes=nodes)]), NOON)
    assert [order.job for order in decided.preempts] == victims


def test_a_gang_reserves_several_nodes_and_short_jobs_fill_them_meanwhile():
    running = [job(1, 4, on="a", age=20), job(2, 4, on="b", age=1)]
    waiting = [job(3, 4, nodes=2, age=1), job(4, 1, hours=5), job(5, 1, hours=3)]
    decided = plan(snapshot(*THREE, running=running, waiting=waiting), NOON)
    assert {kept[:3] for kept in decided.reservations} == {(3, name, NOON + 4 * HOUR) for name in "ac"}
    assert [(start.job, *nodes_of(start)) for start in decided.starts] == [(5, "c")]


def test_a_pool_grows_by_whole_gangs_and_by_the_smallest_shape_that_will_do():
    shapes = [node("", 8, planned=True), node("", 2, planned=True)]
    waiting = snapshot(waiting=[job(1, 2, nodes=3)])
    assert (nodes_wanted(waiting, shapes, 5, NOON), nodes_wanted(waiting, shapes, 2, NOON)) == ([1, 1, 1], [])


@pytest.mark.parametrize("seed", range(10))
def test_random_gangs_never_share_a_gpu_and_all_end(seed):
    chance = random.Random(seed)
    simulator = Simulator(
        snapshot(*THREE, node("d", pool="x"), node("e", pool="x")), NOON, lambda _: chance.random() * HOUR
    )
    for job_id in range(1, 61):
        need = Need(gpus=chance.choice([1, 2, 4]), nodes=chance.choice([1, 1, 2, 3]), time_limit_s=HOUR, grace_s=30)
        simulator.submit(
            Waiting(job_id, simulator.now), Shape((need,), chance.choice(["default", "spare", "lends", "urgent"]))
        )
        until = simulator.now + chance.random() * 600 if job_id < 60 else float("inf")
        while simulator.now < until and (simulator.running or simulator.waiting):
            for start in simulator.decide():
                assert len(set(nodes_of(start))) == start.booking.need.nodes
                assert set(nodes_of(start)) <= set("abc") or set(nodes_of(start)) <= set("de")
            held = Counter((b.node, gpu) for job in simulator.running.values() for b in job.held for gpu in b.gpu_ids)
            assert max(held.values()) == 1
            simulator.advance(min(simulator.next_time(), until))
    assert (len(simulator.ended_at), bool(simulator.lost_s)) == (60, True)
