"""Work that is done away from the loop."""

import asyncio
import threading

from jupyter_deque.controller.housekeeping import keep_house
from jupyter_deque.controller.telemetry import charts
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.protocol.tasks import Use


def test_a_chore_that_finds_the_disk_full_does_not_keep_a_later_one_from_freeing_it(caplog):
    def write():
        raise DiskFull("No space is left.")

    async def run():
        freed = asyncio.Event()
        chores = asyncio.create_task(keep_house([write, freed.set]))
        async with asyncio.timeout(10):
            await freed.wait()
        chores.cancel()

    asyncio.run(run())
    assert caplog.messages == ["No space is left."]


def test_no_point_of_a_chart_is_written_on_the_loop(bench, monkeypatch):
    writers, append_to = [], charts.append_to

    def append(*args):
        writers.append(threading.current_thread())
        append_to(*args)

    monkeypatch.setattr(charts, "append_to", append)
    job_id = bench.submit()
    bench.backend.say(bench.backend.task_of(job_id), use=Use(1, 0.5, 100), metrics={"loss": 2})
    bench.settle()
    drawn = bench.get(f"jobs/{job_id}/charts")
    assert (drawn["use"][0]["cpus"], drawn["metrics"][0]["values"]) == (0.5, {"loss": 2})
    assert len(writers) == 2
    assert threading.current_thread() not in writers
