"""What a flow's step finds under `$DEQUE_INPUTS`: the outputs of the steps that it names in `after`."""

import json
from dataclasses import dataclass
from functools import partial

from jupyter_deque.backends.staging import StepInputs
from jupyter_deque.controller.job_sets.ranking import ranked, value_of
from jupyter_deque.controller.jobs.predecessors import Predecessors
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.job import Job, JobFacts, JobRecord, Task
from jupyter_deque.model.parameters import as_typed
from jupyter_deque.model.probe import Binding
from jupyter_deque.protocol.api import SweepSummary
from jupyter_deque.transport.background import in_thread

RESULTS = "results.json"
BEST = "best"


@dataclass
class StepInputFinder:
    jobs: JobRepository
    predecessors: Predecessors

    async def of(self, job: JobRecord, task: Task, binding: Binding) -> StepInputs:
        found = StepInputs(folders={}, texts={})
        for name, ref in job.step_inputs.items():
            records = [one async for one in paced(map(self.jobs.find, self.jobs.ids_of(ref))) if one]
            if not records:
                raise Conflict(f'step "{name}", whose output it needs, has been deleted')
            async for one in paced(records):
                folder = self.predecessors.output_of(one, task, binding) if one.has_run else None
                found.folders[name if isinstance(ref, int) else f"{name}/{one.id}"] = folder
            if isinstance(ref, str):
                found.texts[f"{name}/{RESULTS}"], best = await in_thread(partial(_results, records))
                if best:  # a folder of its own, since `cp -r` would copy a link as a link
                    found.folders[f"{name}/{BEST}"] = found.folders[f"{name}/{best}"]
        return found


def _results(records: list[JobRecord]) -> tuple[str, int | None]:
    """A sweep's jobs, best first, and the id of the best if any has succeeded with a result."""
    summary = SweepSummary(id=0, kind="sweep", name="", user="", states={}, ended=True)
    sweep = ranked(summary, [_judged(record) for record in records], None, None)
    rows = [
        {
            "id": job.id,
            "state": job.state,
            "value": value_of(job, sweep),
            "parameters": {name: as_typed(value) for name, value in job.spec.parameters.items()},
            "metrics": job.metrics,
            "stopped_early": job.stopped_early,
        }
        for job in sweep.jobs
    ]
    best = rows[0] if rows[0]["state"] == "succeeded" and rows[0]["value"] is not None else None
    results = {"metric": sweep.metric, "goal": sweep.goal, "best": best, "jobs": rows}
    return json.dumps(results, indent=1), sweep.jobs[0].id if best else None


def _judged(record: JobRecord) -> Job:
    trial, facts = record.trial, {name: getattr(record, name) for name in JobFacts.model_fields}
    facts |= {"metrics": trial.metrics} if trial and trial.verdict else {}
    return Job(**facts, spec=record.spec, score=trial and trial.score)
