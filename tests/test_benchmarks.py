"""The benchmarks work. No test here asserts a speed."""

import os
import signal
import time

import psutil
import pytest

from benchmarks import __main__ as command
from benchmarks import report, stalls
from benchmarks.adapter import wait_for
from benchmarks.bystander import longest_wait_s
from benchmarks.cluster import time_empty
from benchmarks.deque import Deque
from benchmarks.figures import Figure
from benchmarks.jobs import fresh
from benchmarks.measures import MEASURES, Measure, drain, submit_latency
from benchmarks.mix import SHARES, percentile
from tests.support import alive


@pytest.mark.slow
def test_a_measure_of_deque_gives_sane_values():
    figures = submit_latency(Deque(), samples=3)
    assert set(figures) == {"submit_latency", "bare_python"}
    assert all(0 < figure.value < 60 and figure.samples == 3 for figure in figures.values())


@pytest.mark.slow
def test_a_drain_that_is_cut_off_is_projected_and_marked(monkeypatch):
    class Stalling(Deque):
        def submit(self, argv):
            self.client.submit(argv, gpus=1, hold=argv[2].endswith(("/4", "/5")))

    monkeypatch.setattr("benchmarks.jobs.CUT_OFF_S", 0)
    figures = drain(Stalling(), samples=6)
    assert figures["drain"][1:] == (4, True)
    assert f"| ~{report.amount('drain', figures['drain'].value)} (4) |" in report.tables({"deque": figures}, {})


@pytest.mark.slow
def test_stopping_deque_ends_its_jobs_and_leaves_nothing():
    with fresh(queue := Deque()) as jobs:
        jobs.hold()
        jobs.submit("waiting")
        job = psutil.Process(jobs.holder_pid())
        started = [queue.controller, *queue.controller.children(recursive=True)]
        assert job in started
    assert not [process for process in started if alive(process.pid)]
    assert not queue.folder.exists()


@pytest.mark.parametrize(("keeper_bytes", "verdict", "code"), [(11e6, "met", 0), (12e6, "MISSED", 1)])
def test_a_missed_target_fails_the_run(monkeypatch, capsys, keeper_bytes, verdict, code):
    monkeypatch.setitem(MEASURES, "memory", Measure(lambda *_: {"keeper_memory": Figure(keeper_bytes, 1)}, 1, 1))
    assert command.main(["none", "--only", "memory"]) == code
    printed = capsys.readouterr().out
    assert f"| under 12 MB | {keeper_bytes / 1e6} MB | 12.0 MB | {verdict} |" in printed
    assert "| at most half of pueue's |  |  | not measured |" in printed


def test_a_measure_that_fails_fails_the_run_but_the_others_are_taken(monkeypatch, capsys):
    monkeypatch.setitem(MEASURES, "drain", Measure(lambda *_: wait_for(lambda: None, "nothing", 0, 0), 1, 1))
    monkeypatch.setitem(MEASURES, "memory", Measure(lambda *_: {"keeper_memory": Figure(1e6, 1)}, 1, 1))
    assert command.main(["none", "--only", "drain,memory"]) == 1
    printed = capsys.readouterr().out
    assert "Failed: drain of deque." in printed
    assert "| 1.0 MB (1) |" in printed


@pytest.mark.slow
def test_the_cluster_benchmarks_mix_times_each_kind_of_request():
    times = time_empty(seconds=0.5)
    assert list(times) == list(SHARES)
    assert all(0 < percentile(some, 50) <= percentile(some, 99) < 60 for some in times.values())


def test_a_stall_is_seen_from_outside(deque):
    def freeze():
        os.kill(pid := deque.pid(), signal.SIGSTOP)
        time.sleep(0.5)  # the stall itself
        os.kill(pid, signal.SIGCONT)

    assert longest_wait_s(deque.connection, freeze) > 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("limit_s", "verdict", "code"), [(60, "met", 0), (1e-9, "MISSED", 1)])
def test_a_stall_past_its_limit_fails_the_run(monkeypatch, capsys, limit_s, verdict, code):
    monkeypatch.setattr(stalls, "STALL_S", limit_s)
    assert stalls.main(["--size", "20", "--only", "single_jobs"]) == code
    assert capsys.readouterr().out.count(f"| {verdict} |") == 2
