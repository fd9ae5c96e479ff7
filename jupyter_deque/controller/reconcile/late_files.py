"""Brings back what agents still hold of attempts that have ended here: after a long silence, or a failed transfer."""

import dataclasses
import os
from dataclasses import dataclass, field
from functools import partial

from jupyter_deque.backends.base import TaskId
from jupyter_deque.backends.registry import Backends
from jupyter_deque.backends.stager import Stager
from jupyter_deque.backends.staging import Staging
from jupyter_deque.controller.job_sets.trials import Trials
from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.jobs.outputs import Outputs
from jupyter_deque.controller.jobs.staging import Stagings
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.job import JobRecord, Stop, Task
from jupyter_deque.protocol.tasks import Order, Report, parse_task_key

TRY_AGAIN_AFTER_S = 60
RETRY_WAITS_S = 20
"""Renewed for as long as the files are on their way, so it ends by itself if their node goes away again."""


@dataclass
class LateFiles:
    jobs: JobRepository
    folders: JobFolders
    backends: Backends
    stagings: Stagings
    outputs: Outputs
    disk: DiskWatch
    trials: Trials
    wakeup: Wakeup
    backoff_s: float
    _stagers: dict[TaskId, tuple[Stager, Staging]] = field(default_factory=dict)
    _resting_until: dict[TaskId, float] = field(default_factory=dict)

    def advance(self, now: float) -> list[float]:
        """Call it before planning, so that no retry starts while a result is on its way. Returns when to call again."""
        held = self.backends.agents.held()
        for task_id in self._stagers.keys() - held.keys():
            self._stagers.pop(task_id)[0].close()
        self._resting_until = {task_id: at for task_id, at in self._resting_until.items() if task_id in held}
        for task_id, report in held.items():
            if self._resting_until.get(task_id, 0) <= now:
                self._advance(task_id, report, now)
        return [now + RETRY_WAITS_S / 4] if held else []

    def try_again(self) -> None:
        if self._resting_until:
            self._resting_until.clear()
            self.wakeup.wake()

    def _advance(self, task_id: TaskId, report: Report | None, now: float) -> None:
        parsed = parse_task_key(task_id[1])
        job = parsed and self.jobs.find(int(parsed[0].name))
        if parsed and not job and self.jobs.table.was_deleted(int(parsed[0].name)):
            if report:
                self.backends.agents.drop(task_id)
            return
        number, rank = parsed[1:] if parsed else (0, 0)
        tasks = job.attempts[number - 1].tasks if job and 0 < number <= len(job.attempts) else []
        if not job or rank >= len(tasks) or tasks[rank].node != task_id[0]:
            self._resting_until[task_id] = now + TRY_AGAIN_AFTER_S  # from after a restored backup, so it stays
        elif tasks[rank].files_left:
            self._collect(task_id, job, number, tasks[rank], report, now)
        elif report and job.attempts[number - 1].outcome:
            self.backends.agents.drop(task_id)

    def _collect(
        self, task_id: TaskId, job: JobRecord, number: int, task: Task, report: Report | None, now: float
    ) -> None:
        is_last = not any(later.started_at for later in job.attempts[number:])
        if is_last and job.state == "pending" and (job.retry_at or 0) < now + RETRY_WAITS_S / 2:
            self.jobs.commit([job := job.but(retry_at=now + RETRY_WAITS_S)])
        if not report:
            return
        if task_id not in self._stagers:
            if is_last and job.attempt and lifecycle.count_late(job, number, task.rank, report, 0).state == "succeeded":
                reason = f"Called off, since attempt {number} turned out to have succeeded."
                if not job.stop:
                    self.jobs.commit([lifecycle.stop(job, Stop(outcome="preempted", reason=reason, since=now))])
                return
            self._start(task_id, job, number, task, report, beside=not is_last or job.attempt is not None)
        if not self._stagers[task_id][0].report.collecting:
            self._finish(task_id, job, number, task, now)

    def _start(self, task_id: TaskId, job: JobRecord, number: int, task: Task, report: Report, *, beside: bool) -> None:
        is_gang = bool(job.attempts[number - 1].tasks[1:])
        staging, files = self.stagings.for_task(job, number, task), self.outputs.held_files(job, number, task)
        if beside:
            staging = dataclasses.replace(staging, files=files, stays_there=False, into=f"attempt-{number}")
        else:
            staging = dataclasses.replace(staging, files=files._replace(output=staging.named_output or files.output))
        if beside or is_gang:
            staging = dataclasses.replace(staging, log=self.folders.of(job.id).late_log(number, task.rank))
        if staging.reports_there:
            reports = os.path.join(os.path.dirname(files.source), os.path.basename(staging.reports_there))
            staging = dataclasses.replace(staging, reports_there=reports)
        order = Order(place=report.place, attempt=number, rank=task.rank, node=task.node, time_limit_s=0)
        log = os.path.join(os.path.dirname(files.source), self.folders.of(job.id).task_log(number, task.rank).name)
        stager = Stager(order, staging, log, partial(self.backends.agents.open_file_server, task_id), self.wakeup.wake)
        stager.patience_s = 0
        if (beside or is_gang) and not staging.log.exists():
            stager.say(f"The whole log of attempt {number} on {task.node}, which came back late:")
        stager.hear(report)
        self._stagers[task_id] = stager, staging

    def _finish(self, task_id: TaskId, job: JobRecord, number: int, task: Task, now: float) -> None:
        stager, staging = self._stagers[task_id]
        report, job = stager.report, job.but(retry_at=None) if job.attempts[-1].number == number else job
        if not staging.into and not job.attempt:
            job, is_judged = self.trials.follow(job, number, now, has_ended=True)
            if not is_judged:
                self.wakeup.wake()
                return
        if report.files_left:
            self._resting_until[task_id] = now + TRY_AGAIN_AFTER_S
        if staging.into or job.attempt:
            job = lifecycle.note_late(job, number, task.rank, report, staging.into)
        elif not report.files_left or job.attempts[number - 1].outcome == "lost":
            job = lifecycle.count_late(job, number, task.rank, report, self.backoff_s)
        before = self.jobs.get(job.id)
        if before.ended and before.state == job.state and before != job:
            self.jobs.commit([], also=partial(self.disk.forget_size, job), amended=[job])
        elif before != job:
            self.jobs.commit([job])
        stager.forget()
        del self._stagers[task_id]
        self.wakeup.wake()  # the next tick lets the agent drop it, by when this is on disk
