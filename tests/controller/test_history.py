"""What a job reports is kept, read back and thinned."""

import json
import math

import pytest

from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.model.curves import Thinner
from jupyter_deque.model.history import rows_in
from jupyter_deque.node.job_folder import append_to


def write(bench, job_id, *rows, attempt=1):
    file = JobFolders(bench.home, bench.database.id).of(job_id).reports(attempt)
    append_to(file, b"".join(r if isinstance(r, bytes) else json.dumps({"metrics": r}).encode() + b"\n" for r in rows))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        pytest.param('{"metrics": {"a": 1, "b": 0.5}}\n', [{"a": 1, "b": 0.5}], id="sound"),
        pytest.param('{"busy": true}\n{"metrics": {}}\n', [{}], id="other news"),
        pytest.param('{"metrics": {"a": 1}}\n{"metrics": {"a": 2', [{"a": 1}], id="an unfinished line"),
        pytest.param('{"metrics": {"a": 1{"metrics": {"a": 2}}\n', [{"a": 2}], id="a line that was cut short"),
        pytest.param('{"metrics": {"a": "1", "b": [], "c": 3}}\n', [{"c": 3}], id="no numbers"),
        pytest.param('{"metrics": 3}\n"metrics"\n["metrics"]\n', [], id="no rows"),
        pytest.param('{"metrics": {"\\u001b[2J": 1, "' + "n" * 101 + '": 1, "a": 1}}\n', [{"a": 1}], id="bad names"),
        pytest.param(
            '{"metrics": {"a": -Infinity, "b": 1' + "0" * 30 + "}}\n", [{"a": -math.inf, "b": 1e30}], id="vast"
        ),
        pytest.param('{"metrics": ' + "[" * 9999 + "\n", [], id="deep"),
    ],
)
def test_rows(text, rows):
    assert rows_in(text.encode()) == rows


@pytest.mark.parametrize("calls", [1, 99, 100, 101, 2000, 2001, 50_000])
def test_a_curve_keeps_its_ends_and_extremes_in_so_many_points(calls):
    values = [math.sin(call) for call in range(calls)]
    values[calls // 3], values[calls // 2] = -7, 9
    thinner = Thinner("step")
    for start in range(0, calls, 777):
        thinner.add([{"step": 10 * call, "y": values[call]} for call in range(start, min(start + 777, calls))])
    curve = thinner.curve("y", 100)
    assert (curve.count, curve.x_name, curve.x[0], curve.x[-1]) == (calls, "step", 0, 10 * (calls - 1))
    assert curve.y == [values[int(x) // 10] for x in sorted(curve.x)]
    assert (min(curve.y), max(curve.y)) == (min(values), max(values))
    assert len(curve.x) == calls if calls <= 100 else 50 <= len(curve.x) <= 100


def test_curves_follow_a_job_through_its_attempts(bench):
    def curves():
        return {c["name"]: (c["x_name"], c["x"], c["y"]) for c in bench.get(f"jobs/{job_id}/curves")["curves"]}

    job_id = bench.submit(retries=1)
    assert curves() == {}
    write(bench, job_id, {"step": 5, "loss": 2}, {"rate": 7}, b"x" * 100_000 + b"\n", {"step": 6, "loss": math.nan})
    assert curves() == {"loss": ("step", [5], [2]), "rate": (None, [1], [7])}
    bench.end(job_id, 1)
    bench.later(600)
    write(bench, job_id, {"step": 5, "loss": 3}, attempt=2)
    assert curves()["loss"] == ("step", [5, 5], [2, 3])
    write(bench, job_id, {"step": 7, "loss": 1})  # as from a node that came back late
    assert curves()["loss"] == ("step", [5, 7, 5], [2, 1, 3])
    assert "ada" in bench.refusal("GET", f"jobs/{job_id}/curves", user="bob")
