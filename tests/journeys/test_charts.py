"""What the panel's lists and charts are made from."""

import json

import pytest

from jupyter_deque.controller.telemetry.charts import _thinned
from jupyter_deque.formats.notebook_code import parameters_of
from tests.support import wait_for
from tests.support.nvml import Hardware, card


def test_jobs_are_searched_and_sweeps_fold_across_pages(deque):
    deque.submit("--hold", "--name", "First 100%", "--", "true")
    deque("submit", "--hold", "--name", "many", "--sweep", "a=1..120", "--", "echo {a}")
    deque.submit("--hold", "--name", "last", "--", "true")
    deque("cancel", 121)

    def ids(query):
        return [job["id"] for job in deque.api("GET", f"jobs?{query}")]

    assert (ids("fold=1"), ids("fold=1&limit=2"), ids("fold=1&before=120")) == ([122, 120, 1], [122, 120], [1])
    assert (ids("search=fIRST"), ids("search=%25"), ids("search=122"), ids("search=many&fold=1&all=1")) == (
        [1],
        [1],
        [122],
        [121],
    )
    assert ids("search=s2&fold=1&state=pending") == [120]


def test_the_line_is_in_order_of_place(deque):
    deque.until(deque.submit("--gpus", 2, "--", "sleep 600"), "running")
    flags = (["--queue", "spare"], ["--hold"], [], [])
    spare, _, first, second = (deque.submit("--gpus", 1, *some, "--", "true") for some in flags)
    assert [job["id"] for job in deque.api("GET", "line?limit=1")] == [first]
    assert [(job["id"], job["place"]) for job in deque.api("GET", "line")] == [(first, 1), (second, 2), (spare, 3)]


@pytest.mark.slow
def test_a_jobs_use_and_metrics_are_kept_and_an_unused_gpu_is_pointed_out(idle, tmp_path):
    (hardware := Hardware(tmp_path)).set(card("GPU-a", use=0))
    hardware.attach(idle).configure(gpu_lock_folder=str(tmp_path), idle_gpus_after="0.1s")
    script = "import jupyter_deque\nheld = b'a' * 2**27\njupyter_deque.report(loss=0.5)\nwhile True: pass"
    job_id = idle.submit("--gpus", 1, idle.write("a.py", script))
    wait_for(lambda: "its GPUs have been unused" in idle("list"), lambda: idle.job(job_id))
    hardware.set(card("GPU-a", use=80))
    wait_for(lambda: (idle.job(job_id)["gpu_percent"], idle.job(job_id)["gpus_idle_since"]) == (80, None), "its use")
    idle("cancel", job_id)
    idle.until(job_id)
    charts = idle.api("GET", f"jobs/{job_id}/charts")
    use = charts["use"][0]
    assert (0 < use["cpus"] < 1.5, 2**27 < use["memory_bytes"] < 2**28, use["gpu_percent"]) == (True, True, 0)
    assert [point["values"] for point in charts["metrics"]] == [{"loss": 0.5}]
    (total,) = idle.api("GET", "usage?by=user")
    assert sum(idle.api("GET", "usage/timeline?since=1h")["gpu_hours"]["root"]) == pytest.approx(
        total["gpu_hours"], abs=1e-5
    )


@pytest.mark.parametrize("points", [1, 5000, 100_000])
def test_a_long_history_is_thinned_but_keeps_its_ends(tmp_path, points):
    (file := tmp_path / "a").write_text("".join(json.dumps({"time": n}) + "\n" for n in range(points)))
    times = [point["time"] for point in _thinned(file)]
    assert (times[0], times[-1], times == sorted(times)) == (0, points - 1, True)
    assert min(points, 300) <= len(times) <= 601


def test_a_notebooks_parameters_are_read_as_written():
    source = ["%matplotlib inline\n", "lr = 1e-3  # slow\n", "name: str = 'a'\n", "a, b = 1, 2\n", "print(lr)"]
    cell = {"cell_type": "code", "metadata": {"tags": ["parameters"]}, "source": source}
    assert parameters_of({"cells": [cell]}) == {"lr": "1e-3", "name": "'a'", "a": "1", "b": "2"}
