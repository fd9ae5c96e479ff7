"""Time how long one user's heavy work keeps another's trivial request waiting. Exits with 1 on a miss.

The hung mount and the slow group look-up need root.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil
import pytest

from benchmarks.adapter import wait_for
from benchmarks.bystander import longest_wait_s
from benchmarks.report import amount
from jupyter_deque import Client, DequeError
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import count
from tests.rig.accounts import account
from tests.rig.hung import hung, with_own_mounts
from tests.support import Deque, need
from tests.support.notebooks import notebook
from tests.support.ports import free_port

STALL_S, SWEEP_S = 0.1, 0.3
HANG_S = 3
COMMAND = "sleep 999.{n}"


class Row(NamedTuple):
    work: str
    stall_s: float
    took_s: float
    limit_s: float | None

    @property
    def missed(self) -> bool:
        return self.stall_s > STALL_S or (self.limit_s is not None and self.took_s > self.limit_s)

    def __str__(self) -> str:
        times = [amount("time", value) if value else "" for value in (self.stall_s, self.took_s, self.limit_s)]
        return f"| {self.work} | {' | '.join(times)} | {'MISSED' if self.missed else 'met'} |"


class Trial:
    """A fresh controller with two GPUs. Its owner does the work, and `size` is that of a sweep."""

    def __init__(self, deque: Deque, size: int) -> None:
        self.deque, self.size = deque, size
        self.rows: list[Row] = []
        self.crowd = max(size // 250, 2)  # at full size, more requests at once than a pool has threads
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        deque.configure(listen=f"127.0.0.1:{port}")

    def start(self) -> None:
        self.deque.serve("--gpu-ids", "0,1", "--cpus", "8")

    def user(self, name: str) -> Connection:
        return Connection(self.url, self.deque.api("POST", "tokens", {"user": name})["token"])

    def call(self, method: str, path: str, body: object = None) -> bytes:
        """Unparsed, since that time would be the caller's."""
        return b"".join(self.deque.connection.open(method, path, body, start=False, timeout_s=900).chunks())

    def submit_sweep(self, *flags: str) -> int:
        ids = self.deque("submit", "--gpus", 1, "--sweep", f"n=1..{self.size}", *flags, "--", COMMAND).split()
        assert len(ids) == self.size
        return int(ids[0])

    def until_jobs(self, state: str, number: int) -> None:
        wait_for(lambda: self.deque.api("GET", "status", timeout_s=900)["jobs"][state] == number, f"{number} {state}")

    def until_calm(self) -> None:
        controller = psutil.Process(self.deque.api("GET", "status", timeout_s=900)["pid"])
        wait_for(lambda: controller.cpu_percent(0.5) < 50, "the controller to calm down", every_s=0)

    def measure(
        self,
        work: str,
        action: Callable[[], object],
        limit_s: float | None = None,
        until: tuple[str, int] | None = None,
    ) -> None:
        """A stall counts after the answer too, until that many jobs are in that state and the controller is calm."""
        took_s = 0.0

        def act() -> None:
            nonlocal took_s
            began_at = time.perf_counter()
            action()
            took_s = time.perf_counter() - began_at
            if until:
                self.until_jobs(*until)
            self.until_calm()

        self.until_calm()
        stall_s = longest_wait_s(self.user("bystander"), act)
        self.rows.append(Row(work, stall_s, took_s, limit_s))
        print(self.rows[-1], flush=True)

    def measure_call(self, work: str, request: str, body: object = None, **settings: object) -> None:
        self.measure(work, partial(self.call, *request.split(), body), **settings)


def by_client(trial: Trial) -> None:
    trial.start()
    submit = partial(Client().submit, COMMAND, gpus=1, sweep={"n": f"1..{trial.size}"})
    trial.measure("submits a sweep with `Client`", submit, SWEEP_S, until=("running", 2))


def by_post(trial: Trial) -> None:
    trial.start()
    spec = {"command": COMMAND, "resources": {"gpus": 1}, "sweep": {"n": f"1..{trial.size}"}}
    trial.measure_call("submits a sweep by `POST jobs`", "POST jobs", spec, limit_s=SWEEP_S, until=("running", 2))


def one_sweep(trial: Trial) -> None:
    trial.start()
    trial.call("PUT", "queues/other", {})
    trial.measure("submits a sweep with the CLI", trial.submit_sweep, SWEEP_S, until=("running", 2))
    trial.measure_call("holds it", "POST sweeps/1/hold")
    trial.measure_call("releases it", "POST sweeps/1/release")
    trial.measure_call("moves it", "POST sweeps/1/move", {"queue": "other"})
    trial.measure_call("deletes the queue that holds it", "DELETE queues/other?move_to=default")
    trial.measure_call("shows it", "GET sweeps/1")
    trial.measure_call("lists sweeps", "GET sweeps")
    trial.measure_call("lists 1,000 of its jobs", "GET jobs")
    trial.measure("lists all jobs with the CLI", partial(trial.deque, "list", "--all", "--json"))
    trial.measure_call("cancels it", "POST sweeps/1/cancel", limit_s=SWEEP_S, until=("pending", 0))
    trial.deque.until(1, "cancelled")
    trial.deque.until(2, "cancelled")
    trial.measure_call("deletes it", "DELETE sweeps/1")


def _two_sweeps(trial: Trial, flag: str, outcome: tuple[str, int]) -> None:
    trial.start()
    trial.measure("submits a held sweep", partial(trial.submit_sweep, "--hold"), SWEEP_S)
    trial.measure(f"submits a second `{flag}` it", partial(trial.submit_sweep, flag, "s1"), SWEEP_S)
    trial.measure_call("cancels the first", "POST sweeps/1/cancel", limit_s=SWEEP_S, until=outcome)


def after_any(trial: Trial) -> None:
    _two_sweeps(trial, "--after-any", ("running", 2))


def after(trial: Trial) -> None:
    _two_sweeps(trial, "--after", ("pending", 0))
    assert trial.deque.api("GET", "sweeps")[0]["states"] == {"cancelled": trial.size}


def single_jobs(trial: Trial) -> None:
    trial.start()
    waiting = trial.size // 5
    trial.call("POST", "jobs", {"command": "true", "hold": True})

    def submit() -> None:
        for _ in range(waiting):
            trial.call("POST", "jobs", {"command": "true", "after": [1]})

    trial.measure(f"submits {waiting:,} single jobs that wait for one", submit)
    trial.measure_call("cancels that one", "POST jobs/1/cancel", until=("pending", 0))


def reports(trial: Trial) -> None:
    trial.start()
    ran = trial.size // 10

    def run() -> None:
        trial.deque("submit", "--gpus", 1, "--sweep", f"n=1..{ran}", "--", "true {n}")
        trial.deque("wait", "s1")

    trial.measure(f"runs a sweep of {ran:,} empty jobs", run)
    trial.submit_sweep("--hold", "--name", "trial-{n}")
    trial.measure_call("searches those and a held sweep, and finds none", "GET jobs?all=1&search=nothing")
    trial.measure_call("searches, and finds the whole sweep", "GET jobs?all=1&search=trial")
    trial.measure_call("asks for usage", "GET usage")


def notebooks(trial: Trial) -> None:
    trial.start()
    for cells in (1, trial.size):
        file = trial.deque.write("a.ipynb", notebook(*["print(1)"] * cells))
        trial.measure(f"submits a notebook of {count(cells, 'cell')}", partial(trial.deque.submit, "--hold", file))


def hung_mount(trial: Trial) -> None:
    (folder := trial.deque.work.parent / "nfs").mkdir()
    pid = with_own_mounts(trial.deque).pid()
    spec = {"command": "true", "work_dir": str(folder)}
    trial.call("POST", "jobs", spec | {"hold": True})

    def call(path: str, body: object) -> None:
        with suppress(DequeError):  # it may well be refused
            trial.call("POST", path, body)

    def while_it_hangs(path: str, bodies: list[object]) -> None:
        with ThreadPoolExecutor(len(bodies)) as threads, hung(folder, pid):
            calls = [threads.submit(call, path, body) for body in bodies]
            time.sleep(HANG_S)
        for one in calls:
            one.result()

    trial.measure(
        f"releases a job whose folder hangs for {HANG_S} s", partial(while_it_hangs, "jobs/1/release", [None])
    )
    specs = [spec | {"work_dir": f"{folder}/{number}"} for number in range(trial.crowd)]
    trial.measure(f"submits {trial.crowd} jobs at once from that mount", partial(while_it_hangs, "jobs", specs))


def slow_groups(trial: Trial) -> None:
    deque = trial.deque
    library = deque.work.parent / "slow_groups.so"
    subprocess.run(
        [need("gcc"), "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_groups.c")], check=True
    )
    with account() as entry:
        deque.env |= {"LD_PRELOAD": str(library), "SLOW_USER": entry.pw_name}
        trial.start()

        def call_and_run_a_job() -> None:
            user = trial.user(entry.pw_name)
            with ThreadPoolExecutor(trial.crowd) as threads:
                list(threads.map(lambda _: user.open("GET", "status", timeout_s=900).json(), range(trial.crowd)))
            job = user.request("POST", "jobs", {"command": "touch $DEQUE_OUTPUT/a", "work_dir": "/"})
            deque.until(job["id"], "succeeded")
            assert user.request("GET", f"jobs/{job['id']}/outputs")

        work = f"makes {trial.crowd} calls at once and runs a job, while their groups take 0.5 s to look up"
        trial.measure(work, call_and_run_a_job)


TRIALS = {
    trial.__name__: trial
    for trial in (
        by_client,
        by_post,
        one_sweep,
        after_any,
        after,
        single_jobs,
        reports,
        notebooks,
        hung_mount,
        slow_groups,
    )
}


def run(name: str, size: int) -> list[Row]:
    with (
        tempfile.TemporaryDirectory(prefix="deque-") as folder,
        closing(Deque(folder)) as deque,
        patch.dict(os.environ, deque.env, clear=True),  # for `Client`
        chdir(deque.work),
    ):
        os.chmod(folder, 0o711)  # outputs are written as their owners
        trial = Trial(deque, size)
        try:
            TRIALS[name](trial)
        except pytest.skip.Exception as lack:
            print(f"| {name} {lack} | | | | not measured |")
        return trial.rows


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stalls", description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="the jobs in a sweep (default: 10000)")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    arguments = parser.parse_args(words)
    if arguments.size < 20:
        parser.error("a sweep needs at least 20 jobs here. Raise --size")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each call of the CLI would compile what it imports
    print(f"Sweeps of {arguments.size:,}, {len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}.")
    print(f"No stall may be longer than {amount('time', STALL_S)}.\n")
    print("| While one user | Another's longest wait | Time taken | Its limit | Verdict |\n|---|---|---|---|---|")
    rows = [row for name in arguments.only for row in run(name, arguments.size)]
    return int(any(row.missed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
