"""Which of the files that a step uses have changed since it ran, other than by its own flow."""

from jupyter_deque.content.tree import parents
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.flow import StepRecord
from jupyter_deque.model.origin import Origin, UsedFile

MAX_JOBS = 1000
CLOCK_TICK_S = 0.02


def changed_files(
    jobs: JobRepository, earlier: StepRecord, steps: list[StepRecord], origins: dict[str, Origin]
) -> list[str]:
    """The flow wrote a file if one of its `steps` left it so, or may write it and ran when it last changed."""

    def is_flows_own(name: str) -> bool:
        if not (file := (origins[earlier.name].step_code or {}).get(name)):
            return False
        if file.left_by and any(not set(file.left_by).isdisjoint(jobs.ids_of(step.ref)) for step in steps):
            return True
        names = [name, *(f"{folder}/" for folder in parents(name.rstrip("/")))]  # a writer may know only its folder
        used = [(step, origins[step.name].step_code or {}) for step in steps if step.name in origins]
        writers = [step for step, code in used if any(one in code and code[one].may_write for one in names)]
        return any(_changed_during(jobs, step, file) for step in writers)

    now = digests_of(origins[earlier.name])
    differing = [name for name in sorted({*earlier.code, *now}) if earlier.code.get(name) != now.get(name)]
    return [name for name in differing if not is_flows_own(name)]


def digests_of(origin: Origin) -> dict[str, str]:
    return {name: file.digest for name, file in (origin.step_code or {}).items()}


def _changed_during(jobs: JobRepository, step: StepRecord, file: UsedFile) -> bool:
    ids = set(jobs.ids_of(step.ref)[-MAX_JOBS:])
    if not ids.isdisjoint(file.only_read_by):
        return False
    at, found = file.changed_at, filter(None, map(jobs.find, ids))
    return any(one.placed_at - CLOCK_TICK_S <= at <= (one.ended_at or 0) for job in found for one in job.attempts)
