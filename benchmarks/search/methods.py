"""Each way to search, one trial at a time. A trial stops at once when it is told to, and so costs no further epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import optuna

from benchmarks.search.model import AXES, EPOCHS, train
from jupyter_deque.controller.job_sets import tpe
from jupyter_deque.controller.job_sets.judging import Contest, judged
from jupyter_deque.controller.job_sets.proposals import as_told
from jupyter_deque.controller.job_sets.search import random_trials
from jupyter_deque.controller.jobs.admission.search import asha_of
from jupyter_deque.controller.store.job_table import TrialRow
from jupyter_deque.model.job_set import JobSet
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.sweep import axes_of, points
from jupyter_deque.model.trial import Trial

SPACE = axes_of(AXES)


@dataclass
class Tally:
    budget: float = math.inf
    epochs: int = 0
    trials: int = 0
    best: float = math.inf

    @property
    def is_spent(self) -> bool:
        return self.epochs >= self.budget

    def run(self, point: dict, should_stop: Callable[[int, float], bool]) -> None:
        self.trials += 1
        for epoch, loss in enumerate(train(**point), 1):
            self.epochs, self.best = self.epochs + 1, min(self.best, loss)
            if should_stop(epoch, loss) or self.is_spent:
                return


def in_full(seed: int, trials: int, tally: Tally) -> Tally:
    for point in points(AXES, trials, seed):
        if not tally.is_spent:
            tally.run(point, lambda *_: False)
    return tally


def with_deque(sampler: str, seed: int, trials: int, tally: Tally, rows: dict[int, TrialRow] | None = None) -> Tally:
    """The controller's own rules and sampler, with their defaults. `rows` gets the trials."""
    spec, rows = Spec(metric="loss", stop_early="asha", max_steps=EPOCHS), {} if rows is None else rows
    search = JobSet(id=0, user="", name="", size=trials, asha=asha_of(spec, trials))

    def others_at(rung: int) -> list[float | None]:
        return [row.trial.rungs[rung] for at, row in rows.items() if at != index and len(row.trial.rungs) > rung]

    def should_stop(epoch: int, loss: float) -> bool:
        contest = Contest(search.asha, search.bracket_of(index), others_at)
        trial = judged(rows[index].trial, [{"step": epoch, "loss": loss}], spec, contest)
        rows[index] = rows[index]._replace(trial=trial)
        return bool(trial.verdict)

    for index, point in enumerate(points(AXES, trials, seed)):
        if tally.is_spent:
            break
        if sampler == "tpe" and index >= random_trials(search):
            question = {
                "seed": [seed, index],
                "random_trials": random_trials(search),
                "axes": {name: axis.for_sampler() for name, axis in SPACE.items()},
                "trials": [as_told(search, at, row, SPACE, spec.goal_sign) for at, row in rows.items()],
            }
            point = {name: SPACE[name].value_at(number) for name, number in tpe.propose(question).items()}
        rows[index] = TrialRow("succeeded", point, Trial())
        tally.run(point, should_stop)
    return tally


def with_optuna(sampler: type, pruner: type, seed: int, trials: int, tally: Tally) -> Tally:
    """Its sampler and its pruner, with their defaults."""
    study = optuna.create_study(study_name=str(seed), sampler=sampler(seed=seed), pruner=pruner())
    space = {name: tpe.distribution(*axis.for_sampler()) for name, axis in SPACE.items()}
    while tally.trials < trials and not tally.is_spent:
        trial, losses = study.ask(space), list[float]()
        tally.run(trial.params, partial(_is_pruned, trial, losses))
        if len(losses) < EPOCHS:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(trial, min(filter(math.isfinite, losses), default=math.inf))
    return tally


def _is_pruned(trial: optuna.Trial, losses: list[float], epoch: int, loss: float) -> bool:
    losses.append(loss)
    trial.report(loss, epoch)
    return trial.should_prune()
