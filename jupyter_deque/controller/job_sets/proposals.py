"""Asks Optuna for a search's next point. That runs in a process of its own, which ends when it is not needed."""

import asyncio
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path

from jupyter_deque.controller.job_sets.search import random_trials
from jupyter_deque.controller.job_sets.trials import Trials
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.job_table import TrialRow
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.base import Json
from jupyter_deque.model.job import END_STATES, JobRecord
from jupyter_deque.model.job_set import JobSet, job_at
from jupyter_deque.model.space import Axis
from jupyter_deque.transport.background import spawn

SAMPLER = [sys.executable, "-P", str(Path(__file__).with_name("tpe.py"))]
PATIENCE_S = 120
UNUSED_S = 60
MAX_TRIALS_TOLD = 1000
"""The latest. With more, a proposal would take longer than many a trial."""
log = logging.getLogger(__name__)


class Proposals:
    """Nothing of this is stored. A proposal follows from the seed and the stored trials, so a restart asks again."""

    def __init__(self, jobs: JobRepository, trials: Trials) -> None:
        self._jobs, self._trials = jobs, trials
        self._asked: dict[int, tuple[int, asyncio.Task[Json | None]]] = {}
        """For each search, the job and its point."""
        self._sampler: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._unused: asyncio.TimerHandle | None = None

    def job(self, search: JobSet, job_id: int, when_ready: Callable[[], None]) -> JobRecord | None:
        """That unmade job at its proposed point, or None until that is known."""
        self._asked = {set_id: asked for set_id, asked in self._asked.items() if set_id in self._jobs.active.sets}
        asked_for, task = self._asked.get(search.id, (None, None))
        if not task or asked_for != job_id:
            task = spawn(self._propose(search, job_id, dict(self._trials.of(search))))
            task.add_done_callback(lambda _: when_ready())
            self._asked[search.id] = job_id, task
        if not task.done():
            return None
        assert search.unmade
        if not task.exception() and (point := task.result()) is not None:
            return job_at(search.unmade.pattern, job_id, point)
        warning = "Optuna gave no proposal, so its point is a random one. The controller's log says why."
        return self._jobs.get(job_id).but(warnings=[warning])

    async def _propose(self, search: JobSet, job_id: int, rows: dict[int, TrialRow]) -> Json | None:
        request = self._jobs.set_table.request(search.id)
        assert request
        space, spec = request.space, request.pattern.spec
        latest = sorted(rows.items())[-MAX_TRIALS_TOLD:]
        question = {
            "seed": [spec.seed, job_id - search.id],
            "random_trials": random_trials(search),
            "axes": {name: axis.for_sampler() for name, axis in space.items()},
            "trials": [as_told(search, other, row, space, spec.goal_sign) async for other, row in paced(latest)],
        }
        async with self._turn:
            try:
                async with asyncio.timeout(PATIENCE_S):
                    numbers = await self._ask(question)
            except (OSError, ValueError) as error:
                log.error("Optuna gave no proposal for sweep s%d: %r", search.id, error)
                self._end_sampler()
                return None
        return {name: axis.value_at(numbers[name]) for name, axis in space.items()}

    async def _ask(self, question: Json) -> dict[str, float]:
        if self._unused:
            self._unused.cancel()
        if not self._sampler or self._sampler.returncode is not None:
            pipe = asyncio.subprocess.PIPE
            self._sampler = await asyncio.create_subprocess_exec(*SAMPLER, stdin=pipe, stdout=pipe)
        assert self._sampler.stdin
        assert self._sampler.stdout
        self._sampler.stdin.write(json.dumps(question).encode() + b"\n")
        answer = dict(json.loads(await self._sampler.stdout.readline()))
        self._unused = asyncio.get_running_loop().call_later(UNUSED_S, self._end_sampler)
        return answer

    def _end_sampler(self) -> None:
        sampler, self._sampler = self._sampler, None
        if sampler and sampler.returncode is None:
            sampler.kill()

    async def run(self) -> None:
        """Ends the sampler when it is cancelled."""
        try:
            await asyncio.Event().wait()
        finally:
            sampler = self._sampler
            self._end_sampler()
            if sampler:
                await sampler.wait()


def as_told(search: JobSet, job_id: int, row: TrialRow, space: dict[str, Axis], sign: int) -> Json:
    """A trial as `tpe.py` takes it."""
    told: Json = {"numbers": {name: axis.number_of(row.point[name]) for name, axis in space.items()}}
    if row.state not in END_STATES:
        return told | {"state": "running"}
    trial = row.trial
    if row.state == "succeeded" and trial and trial.is_outdone and search.asha:
        step = search.asha.steps(search.bracket_of(job_id))[len(trial.rungs) - 1]
        return told | {"state": "stopped", "step": step, "loss": trial.rungs[-1]}
    if row.state == "succeeded" and trial and trial.score and trial.score.best is not None:
        return told | {"state": "complete", "loss": trial.score.best * sign}
    # One that crashed, as for want of memory, marks a place to avoid. One that was cancelled says nothing.
    return told | (
        {"state": "cancelled"} if row.state == "cancelled" else {"state": "stopped", "step": 0, "loss": None}
    )
