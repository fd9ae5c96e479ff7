"""Where srun's tasks go. tests/batch_scripts has the cases that a real Slurm referees."""

import socket
import threading

import pytest

from jupyter_deque.payload.slurm.layout import Room, place, request_of
from jupyter_deque.payload.slurm.options import SRUN
from jupyter_deque.payload.slurm.wire import Channel

ROOMS = [Room(8, [0, 1]), Room(8, [0, 1])]
JOB = {"nodes": "2", "ntasks": "4", "ntasks-per-node": "2", "cpus-per-task": "4"}


def shares(line, free=ROOMS, inherited=JOB):
    request = request_of(dict(SRUN.parse(line.split())[0]), inherited, [["a"], ["b"]], ROOMS)
    return (found := place(request, ROOMS, free)) and [tuple(share) for share in found]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", [(0, [0, 1], 8, [0, 1]), (1, [2, 3], 8, [0, 1])]),
        ("-N2 --ntasks-per-node=1", [(0, [0], 8, [0, 1]), (1, [1], 8, [0, 1])]),  # since 22.05, which starts four
        ("-N1", [(0, [0, 1], 8, [0, 1])]),
        ("-n1 -w b --exact -G1", [(1, [0], 4, [0])]),
        ("-n1 -c3 --gres=none", [(0, [0], 3, [])]),
        ("-N1 -n8 --exact", [(0, list(range(8)), 8, [0, 1])]),  # the job's 4 CPUs a task yield
        ("-N1 -n3 -c4", None),
        ("-n1 -G3", None),
    ],
)
def test_a_step_in_an_idle_job(line, expected):
    assert shares(line) == expected


def test_a_step_takes_an_idle_node_first_and_waits_for_what_is_taken():
    half = Room(4, [1])
    assert shares("-n1 --exact -G1", [half, ROOMS[1]]) == [(1, [0], 4, [0])]
    assert shares("-n1 --exact -G1", [half, half]) == [(0, [0], 4, [1])]
    assert shares("-n1", [half, half]) is None
    assert shares("-n1 --overlap", [half, half]) == [(0, [0], 8, [0, 1])]


@pytest.mark.parametrize("line", ["-N3", "-w c", "-N1 -w a,b", "-N2 -x a", "-n0", "-m plane=2"])
def test_a_step_that_the_job_cannot_hold_is_refused(line):
    with pytest.raises(ValueError, match=r"\w"):
        shares(line)


@pytest.mark.parametrize(("secret", "node", "is_trusted"), [("ours", 1, True), ("other", 1, False), ("ours", 0, False)])
def test_each_side_must_know_the_secret_and_mean_the_same_node(secret, node, is_trusted):
    trusted = []

    def prove(connection, *proof, is_caller):
        try:
            Channel(connection).prove(*proof, is_caller=is_caller)
        except ConnectionError:
            return
        trusted.append(is_caller)

    one, other = socket.socketpair()
    with one, other:
        (caller := threading.Thread(target=prove, args=[one, secret, node], kwargs={"is_caller": True})).start()
        prove(other, "ours", 1, is_caller=False)
        caller.join()
    assert sorted(trusted) == ([False, True] if is_trusted else [])
