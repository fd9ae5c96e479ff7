"""The benchmark of searches drives the controller's rules by itself, so it must agree with a real controller."""

import pytest

from benchmarks.search import model
from benchmarks.search.methods import Tally, with_deque

pytestmark = pytest.mark.slow


def test_it_gets_the_same_points_and_verdicts(deque):
    rows, trials = {}, 5
    with_deque("tpe", 1, trials, Tally(), rows)
    axes = [word for name, axis in model.AXES.items() for word in ("--sweep", f"{name}={axis}")]
    how = ("--metric", "loss", "--stop-early", "asha", "--max-steps", model.EPOCHS, "--sampler", "tpe", "--seed", 1)
    with open(model.__file__) as source:
        script = deque.write("trial.py", source.read())
    deque("submit", *axes, *how, "--samples", trials, "--max-running", 1, script, *(f"{{{n}}}" for n in model.AXES))
    jobs = deque.json("wait", "s1")
    assert [(job["point"], job["stopped_early"]) for job in jobs] == [
        (r.point, r.trial.is_outdone) for r in rows.values()
    ]
    assert [job["score"]["best"] for job in jobs] == pytest.approx(
        [r.trial.score.best for r in rows.values()], rel=1e-3
    )
