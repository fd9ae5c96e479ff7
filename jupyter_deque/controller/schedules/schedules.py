"""What users do with schedules."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.job_sets.flows import Flows
from jupyter_deque.controller.jobs.submissions import Submissions
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.schedules import context, cron, rule
from jupyter_deque.controller.schedules.owners import submitter_of
from jupyter_deque.controller.schedules.runner import Runner
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.named import look_up
from jupyter_deque.model.errors import Conflict, Forbidden, TooLarge, refuse
from jupyter_deque.model.flow import state_of
from jupyter_deque.model.job import set_id_of
from jupyter_deque.model.origin import Submission
from jupyter_deque.model.raw_spec import is_job_file
from jupyter_deque.model.schedule import Run, RunRecord, Schedule, ScheduleFacts, ScheduleRecord, Timing
from jupyter_deque.model.spec import masked, with_secrets
from jupyter_deque.model.text import listing

MAX_OF_A_USER = 100
MAX_SCHEDULES = 5000
NEXT_RUNS = 5
_BEGINS = "A schedule's cron line says when its runs begin."


@dataclass
class Schedules:
    runner: Runner
    jobs: JobRepository
    submissions: Submissions
    flows: Flows

    def visible_to(self, caller: Caller) -> dict[str, ScheduleRecord]:
        """One's own by NAME, and for an admin the others' by OWNER/NAME."""
        found = (one for one in self.runner.all.values() if caller.may_manage(one.user))
        return {(one.name if one.user == caller.name else f"{one.user}/{one.name}"): one for one in found}

    def get(self, caller: Caller, name: str) -> ScheduleRecord:
        return look_up("schedule", name.removeprefix(f"{caller.name}/"), self.visible_to(caller))

    def get_own(self, caller: Caller, name: str) -> ScheduleRecord:
        if (schedule := self.get(caller, name)).user != caller.name:
            raise Forbidden(f"Schedule {name} runs as {schedule.user}, and only they can run it or change its times.")
        return schedule

    # Changing

    def check(self, caller: Caller, name: str, timing: Timing, submission: Submission, *, replace: bool) -> str:
        """What can be told without admitting it. Gives its times in words."""
        times = self._timing(timing, self._to_replace(caller, name, replace))
        if submission.kind != "batch":
            raise refuse("kind", f"Only a batch job can be scheduled, and this is a {submission.kind}.")
        if submission.begin:
            raise refuse("begin", f"{_BEGINS} Remove --begin.")
        return cron.in_words(times["cron"], times["timezone"])

    async def set(
        self, caller: Caller, name: str, timing: Timing, submission: Submission, *, replace: bool
    ) -> tuple[ScheduleRecord, list[str]]:
        """It is admitted twice: as it was typed, to gather its files, and then as its runs will be."""
        self.check(caller, name, timing, submission, replace=replace)
        if not submission.name and not is_job_file(submission.file or ""):
            submission = submission.but(name=name)
        checked = await self.submissions.check(caller, submission)
        if any(choice.spec.begin for _, one in checked.parts.values() for choice in one.pattern.choices):
            raise refuse("begin", f"{_BEGINS} Remove `begin` from its YAML or its template, or its `#SBATCH --begin`.")
        now = self.runner.clock()  # one time for all steps, by which a run knows what earlier runs have left
        steps = {step: context.lasting(*one, now) for step, one in checked.parts.items()}
        whole = steps.pop("", None) or submission.origin
        assert whole
        if submission.work_dir and not submission.origin:  # a bare HTTP request, whose path began at its home
            submission = submission.but(work_dir=whole.folder)
        submission = submission.but(origin=whole.but(steps=steps, inputs=None))
        checked = await self.submissions.check(caller, submission)

        old, now = self._to_replace(caller, name, replace), self.runner.clock()
        codes = dict.fromkeys(context.which_code(*one) for one in checked.parts.values())
        facts = {
            "set_at": now,
            "what": context.what_runs(whole, next(iter(checked.parts.values()))[1]),
            "code": " ".join(islice(codes, 5)),
            "submitter": submitter_of(caller),
        }
        times = self._timing(timing, old)
        if old:
            schedule = self._retimed(old.but(refusals=0, retry_at=0, **facts), times)
        else:
            new = ScheduleRecord(
                id=self.runner.table.next_id(), name=name, user=caller.name, due_at=0, **facts, **times
            )
            schedule = rule.from_now_on(new, 0, now)
        self.runner.save(schedule.id, schedule, partial(self.runner.table.put_request, schedule.id, submission))
        return schedule, checked.warnings

    def like(self, old: ScheduleRecord, submission: Submission) -> Submission:
        """With what a client can't be told of the old one."""
        before = self.runner.table.request(old.id)
        if not submission.origin or not before.origin:
            raise refuse("like", "Only Deque's own clients can read its files anew. Use: deque schedule update")
        spec = with_secrets(submission.spec(), before.spec())
        return Submission.parse(spec).but(origin=context.in_shell_of(before.origin, submission.origin))

    def _to_replace(self, caller: Caller, name: str, replace: bool) -> ScheduleRecord | None:
        own = {one.name: one for one in self.runner.all.values() if one.user == caller.name}
        if name in own and not replace:
            raise refuse("name", f'You have a schedule "{name}" already. Choose another name.')
        if name not in own and (len(own) >= MAX_OF_A_USER or len(self.runner.all) >= MAX_SCHEDULES):
            raise TooLarge(f"A user may have {MAX_OF_A_USER} schedules, and all together {MAX_SCHEDULES}. Delete some.")
        return own.get(name)

    def _timing(self, timing: Timing, old: ScheduleRecord | None) -> dict[str, Any]:
        timezone = timing.timezone or (old.timezone if old else "UTC")
        line = cron.checked(timing.cron or (old.cron if old else ""), timezone, self.runner.clock())
        return {"cron": line, "timezone": timezone, "overlap": timing.overlap or (old.overlap if old else "wait")}

    def _retimed(self, old: ScheduleRecord, times: dict[str, Any]) -> ScheduleRecord:
        """With the same times, a run that is due stays due."""
        new = old.but(**times)
        return new if (new.cron, new.timezone) == (old.cron, old.timezone) else self._from_now_on(new)

    def _from_now_on(self, schedule: ScheduleRecord) -> ScheduleRecord:
        return rule.from_now_on(schedule, self.runner.table.last_due_at(schedule.id), self.runner.clock())

    def retime(self, old: ScheduleRecord, timing: Timing) -> ScheduleRecord:
        self.runner.save(old.id, schedule := self._retimed(old, self._timing(timing, old)))
        return schedule

    def pause(self, old: ScheduleRecord, paused: bool) -> ScheduleRecord:
        if old.paused == paused:
            return old
        self.runner.save(old.id, schedule := self._from_now_on(old.but(paused=paused)))
        return schedule

    async def run(self, schedule: ScheduleRecord) -> Run:
        """Now, whether it is paused or not. It waits for the last run as any other would, but in the queue."""
        submission, active = self.runner.table.request(schedule.id), self.runner.active_runs(schedule)
        if active and schedule.overlap == "skip":
            raise Conflict(f"Its last run, {listing(map(str, active))}, is still active. Wait for that, or cancel it.")
        if active and schedule.overlap == "wait":
            submission = submission.but(after_any=[*submission.after_any, *active])
        await self.runner.submit(schedule, submission, None)
        return self._run(self.runner.table.runs(schedule.id, 1)[0])

    # Showing

    def _run(self, run: RunRecord) -> Run:
        if not run.id:
            return Run(**dict(run), state=run.outcome)
        if not str(run.id).startswith("f"):
            return Run(**dict(run), state=state_of(self.jobs.states_of(run.id)))
        flow = self.jobs.find_flow(set_id_of(str(run.id)))
        return Run(**dict(run), state=self.flows.shown(flow).state if flow else "deleted")

    async def shown(self, schedule: ScheduleRecord, *, in_full: bool = True) -> Schedule:
        table, now = self.runner.table, self.runner.clock()
        runs = table.runs(schedule.id) if in_full else table.runs(schedule.id, 1)
        later = cron.instants(schedule.cron, schedule.timezone, max(now, schedule.due_at))
        next_runs = [schedule.due_at, *islice(later, NEXT_RUNS - 1 if in_full else 0)]
        spec = masked(table.spec(schedule.id)) if in_full else None
        folder = table.folder(schedule.id) if in_full else None
        shown_runs, reason = [self._run(run) async for run in paced(runs)], ""
        if not schedule.paused and schedule.due_at <= now:
            if schedule.overlap == "wait" and (active := self.runner.active_runs(schedule)):
                reason = f"A run is due, and waits for the last one to end: {listing(map(str, active))}."
            elif schedule.refusals:
                reason = "A run is due, and was refused. It is being tried again."
        return Schedule(
            **{name: getattr(schedule, name) for name in ScheduleFacts.model_fields},
            when=cron.in_words(schedule.cron, schedule.timezone),
            next_runs=[] if schedule.paused else next_runs,
            reason=reason,
            runs=shown_runs,
            spec=spec,
            folder=folder,
            settings=context.settings_in(spec or {}),
        )
