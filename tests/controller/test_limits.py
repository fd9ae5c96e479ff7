"""What keeps one user's requests, and a slow directory service, from holding up another's."""

import asyncio
import threading
from itertools import pairwise

import pytest

from jupyter_deque.controller import pacing
from jupyter_deque.controller.api import limits
from jupyter_deque.controller.auth import identity
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.model.errors import TooFast

MIB = 2**20


@pytest.mark.parametrize(
    ("open_now", "size", "is_taken"),
    [
        ([("ada", 64 * MIB)], 64 * MIB, True),
        ([("ada", 64 * MIB)] * 2, MIB, False),
        ([("ada", 64 * MIB)] * 2, 1000, True),
        ([("bob", 64 * MIB)] * 2, 64 * MIB, True),
        ([(f"user{n}", 64 * MIB) for n in range(16)], MIB, False),
        ([("ada", 0)] * limits.MAX_REQUESTS_PER_USER, 0, False),
        ([("bob", 0)] * limits.MAX_REQUESTS_PER_USER, 0, True),
    ],
)
def test_requests_in_flight_are_bounded_until_one_is_answered(open_now, size, is_taken):
    in_flight = limits.InFlight()
    leaves = [in_flight.enter(user, bytes) for user, bytes in open_now]
    if not is_taken:
        with pytest.raises(TooFast):
            in_flight.enter("ada", size)
        leaves[0]()
    assert callable(in_flight.enter("ada", size))


def test_a_slow_look_up_holds_up_only_those_who_wait_for_it_and_costs_one_thread(monkeypatch):
    mended, asked = threading.Event(), []

    def look_up(name):
        asked.append(name)
        if name == "slow":
            mended.wait()
        return name

    async def call():
        directory = Directory(None)
        slow = asyncio.gather(*(directory.remote_caller("slow") for _ in range(5)))
        assert await directory.remote_caller("quick") == "quick"
        mended.set()
        assert await slow == ["slow"] * 5

    monkeypatch.setattr(identity, "remote_caller", look_up)
    asyncio.run(call())
    assert sorted(asked) == ["quick", "slow"]


def test_of_many_long_requests_one_slice_runs_at_a_time(monkeypatch):
    monkeypatch.setattr(pacing, "SLICE_S", -1)
    done = []

    async def long():
        async for item in pacing.paced(range(4)):
            done.append("slice" if item else "first")

    async def all_of_them():
        work = asyncio.gather(*(long() for _ in range(5)))
        while not work.done():
            done.append("other")
            await asyncio.sleep(0)

    asyncio.run(all_of_them())
    assert done.count("slice") == 15
    assert ("slice", "slice") not in set(pairwise(done))
