"""The parts of a Slurm pool that need no Slurm."""

import asyncio
import io
import json
import linecache
import os
import socket

import cloudpickle
import pytest

from jupyter_deque.controller.fleet.provisioners.slurm_words import gpus_asked, read_squeue, sbatch_options
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.node import Gpu
from jupyter_deque.model.pool import NodeShape, SlurmSettings
from jupyter_deque.node.driver import Device
from jupyter_deque.node.ending import NOTE, note_ending, note_warning, with_eviction
from jupyter_deque.node.pilot.allocation import allocation
from jupyter_deque.payload import saves, variables
from jupyter_deque.payload.multiplex import WINDOW_BYTES, Multiplexer
from jupyter_deque.payload.pickling import Unpickler
from jupyter_deque.protocol.tasks import Result

SHAPE = NodeShape.parse("gpus=1,cpus=2,memory=1GiB")
GIVEN = {"SLURM_CPUS_ON_NODE": "2", "SLURM_MEM_PER_NODE": "1024"}


@pytest.mark.parametrize(
    ("options", "ours"),
    [
        ("-p gpu", "--gpus-per-node=1 --cpus-per-task=2 --mem=1024M"),
        ("--gres=gpu:a100:1", "--cpus-per-task=2 --mem=1024M"),
        ("--gres tmp:9G,gpu:1 -c4", "--mem=1024M"),
        ("--gres=tmp:9G --mem-per-cpu=1G", "--gpus-per-node=1 --cpus-per-task=2"),
        ("-G a100:1 --cpus-per-gpu=4 --mem 2G", ""),
    ],
)
def test_the_shape_is_asked_for_unless_the_users_options_do(options, ours):
    words = sbatch_options(SlurmSettings.parse({"pilot_time": "90m", "options": options.split()}), SHAPE)
    assert words == f"--export=ALL {ours} {options} --nodes=1 --ntasks=1 --time=90 --no-requeue".split()


def test_squeues_lines_are_read_or_refused():
    jobs = read_squeue(
        "Maintenance on Friday\n"
        "deque-a|7|PENDING|1-02:03:04|1800000000|ReqNodeNotAvail, UnavailableNodes:n[1-2]\n"
        "deque-b|8|SUSPENDED|UNLIMITED|N/A|None\n"
        "deque-c|9|PREEMPTED|0:00|1700000000|None\n"
    )
    assert [(job.is_queued, job.has_ended, job.left_s, job.start) for job in jobs.values()] == [
        (True, False, 93784, 1.8e9),
        (False, False, None, None),
        (False, True, 0, 1.7e9),
    ]
    with pytest.raises(ValueError, match="unpack"):
        read_squeue("deque-a 7 RUNNING")


@pytest.mark.parametrize(
    ("visible", "cards", "offered"),
    [
        pytest.param("2", [0, 1, 2, 3], ["GPU-2"], id="among the neighbours' GPUs"),
        pytest.param("0", [3], ["GPU-3"], id="renumbered under a device cgroup"),
        pytest.param("MIG-x", [0, 1], ["MIG-x"], id="a slice"),
    ],
)
def test_a_pilot_offers_the_gpus_that_slurm_gave_it(visible, cards, offered):
    devices = [Device(card=card, files=[], gpu=Gpu(id=f"GPU-{card}", index=str(card))) for card in cards]
    assert allocation(GIVEN | {"CUDA_VISIBLE_DEVICES": visible}, devices, SHAPE)["gpu_ids"] == offered


def test_a_pilot_that_was_given_no_gpu_takes_none_of_the_neighbours():
    devices = [Device(card=0, files=[], gpu=Gpu(id="GPU-0", index="0"))]
    assert allocation(GIVEN, devices, SHAPE.but(gpus=0))["gpu_ids"] == []
    with pytest.raises(Conflict, match="Slurm gave it 0 GPUs"):
        allocation(GIVEN, devices, SHAPE)


@pytest.mark.parametrize(
    ("eviction", "cause", "ended_at", "counts_as"),
    [
        ("Slurm", "exited", 101, "evicted"),
        ("Slurm", "lost", 900, "evicted"),
        ("Slurm", "exited", 99, "exited"),
        ("Slurm", "stopped", 101, "stopped"),
        ("", "lost", 101, "lost"),
    ],
)
def test_only_what_ended_with_its_host_was_evicted(tmp_path, eviction, cause, ended_at, counts_as):
    (tmp_path / NOTE).write_text(json.dumps({"time": 100, "eviction": eviction}))
    assert with_eviction(tmp_path, Result(cause=cause, ended_at=ended_at)).cause == counts_as


def test_a_channel_that_nobody_reads_holds_up_no_other_and_loses_nothing():
    async def run():
        loop, accepted, data = asyncio.get_running_loop(), asyncio.Queue(), os.urandom(8 * WINDOW_BYTES)
        here.send(b"Welcome to the cluster\n")
        near = Multiplexer(here.fileno(), here.fileno())
        far = Multiplexer(there.fileno(), there.fileno(), accepted.put_nowait)
        with near.open() as stuck, near.open() as lively, await accepted.get() as slow, await accepted.get() as quick:
            slow.setblocking(False)
            quick.setblocking(False)
            sending = asyncio.create_task(loop.sock_sendall(stuck, data))
            for _ in range(50):
                lively.send(b"?")
                assert await loop.sock_recv(quick, 9) == b"?"
            assert not sending.done()
            lively.shutdown(socket.SHUT_WR)
            assert await loop.sock_recv(quick, 9) == b""
            quick.send(b"!")
            assert await loop.sock_recv(lively, 9) == b"!"
            got = bytearray()
            while len(got) < len(data):
                got += await loop.sock_recv(slow, 2**20)
            assert got == data
            here.send(b"nonsense\n")
            await far.closed.wait()
            assert await loop.sock_recv(slow, 9) == b""
        near.close()

    here, there = socket.socketpair()
    with here, there:
        asyncio.run(run())


CELL = """
def scaled(by):
    return lambda values: [by * value for value in values]
class Model:
    def forward(self, x):
        return x + 1
double, twins = scaled(2), (lambda: 1, lambda: 2)
"""


def test_functions_from_another_python_are_compiled_from_their_cell_or_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(CELL), None, CELL.splitlines(keepends=True), "<cell>"))
    exec(compile(CELL, "<cell>", "exec"), namespace := {"__name__": "__main__"})
    pieces = saves.pieces_in(str(tmp_path))

    def moved(name):
        (packing := variables.Packing(namespace, to_cpu=False)).add([name])
        return saves.load(saves.pack(packing, pieces) | {"python": [3, 99]}, pieces.fetch).values

    namespace["model"] = namespace["Model"]()
    assert (moved("double")["double"]([1, 2]), moved("model")["model"].forward(1)) == ([2, 4], 2)
    assert moved("twins") == {}
    with pytest.raises(TypeError, match=r"code for Python 3\.99"):
        Unpickler(io.BytesIO(cloudpickle.dumps(eval("lambda: 1"))), [3, 99]).load()


@pytest.mark.parametrize(
    ("options", "gpus"),
    [("--gres=gpu:a100:2", 2), ("--gres tmp:9,gpu:1", 1), ("--gpus=4", 4), ("-G a100:2", 2), ("--gres=tmp:1", None)],
)
def test_the_gpus_that_options_ask_for(options, gpus):
    assert gpus_asked(options.split()) == gpus


@pytest.mark.parametrize(("cause", "exit_code"), [("lost", None), ("exited", 0), ("exited", 143)])
@pytest.mark.parametrize("is_taken_back", [True, False])
def test_a_task_that_slurm_signals_before_the_agent_is_judged_later(
    tmp_path, monkeypatch, cause, exit_code, is_taken_back
):
    result, now = Result(cause=cause, exit_code=exit_code, ended_at=100.1), 100
    monkeypatch.setattr("time.time", lambda: now)
    note_warning(tmp_path)
    now = 103
    assert with_eviction(tmp_path, result) is None
    if is_taken_back:
        note_ending(tmp_path, "Slurm took it back")
    now = 106
    assert with_eviction(tmp_path, result).cause == ("evicted" if is_taken_back else cause)
