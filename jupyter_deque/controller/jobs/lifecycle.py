"""What becomes of a job when it is placed, observed or stopped. Pure functions."""

import signal
from collections.abc import Mapping, Sequence

from jupyter_deque.model.job import Attempt, JobRecord, Outcome, Stop, Task, ending
from jupyter_deque.model.node import Node
from jupyter_deque.model.out_of_memory import out_of_memory
from jupyter_deque.model.suspension import Tenure
from jupyter_deque.model.units import format_duration
from jupyter_deque.protocol.tasks import Report, Result
from jupyter_deque.scheduler.plan import Preempt, Start
from jupyter_deque.scheduler.snapshot import Booking

LONGEST_BACKOFF_S = 600
MAX_REQUEUES = 1000
LOSSES_FORGIVEN = 3
"""So many lost attempts cost a worker, or a notebook with `resume_cells`, none of its retries."""


def _task(rank: int, booking: Booking, node: Node) -> Task:
    gpus = [gpu for gpu in node.gpus if gpu.id in booking.gpu_ids]
    units = {name: [unit for of, unit in booking.units if of == name] for name, _ in booking.need.units}
    task = Task(node=node.name, rank=rank, gpus=[g.index for g in gpus], gpu_ids=[g.id for g in gpus], units=units)
    if node.price is None:
        return task
    need = booking.need
    shares = (
        len(gpus) / max(len(node.gpus), 1),
        need.millicpus / 1000 / node.cpus,
        need.memory_bytes / node.memory_bytes,
    )
    return task.but(price=node.price * min(max(shares), 1))


def place(job: JobRecord, start: Start, nodes: Mapping[str, Node], now: float) -> JobRecord:
    tasks = [_task(rank, booking, nodes[booking.node]) for rank, booking in enumerate([start.booking, *start.others])]
    template = job.choices[start.choice].template
    attempt = Attempt(
        number=len(job.attempts) + 1, template=template, tasks=tasks, placed_at=now, on_loan=start.on_loan
    )
    job = job.but(reason="", progress=None, peers={}, spark_driver=None, tenure=Tenure())
    return job.to("starting", template=template, attempts=[*job.attempts, attempt])


def cancel(job: JobRecord, reason: str, now: float) -> JobRecord:
    if not job.attempt:
        return job.to("cancelled", reason=reason, ended_at=now, retry_at=None, held=False)
    return stop(job, Stop(outcome="cancelled", reason=reason, since=job.stop.since if job.stop else now))


def preempt(job: JobRecord, order: Preempt, now: float) -> JobRecord:
    why = "Gave back the GPUs that it had on loan, for job {}." if order.recalls_loan else "Preempted for job {}."
    job = job.but(lost_loan=job.lost_loan or order.recalls_loan)
    return stop(job, Stop(outcome="preempted", reason=why.format(order.for_job), since=now))


def why_no_requeue(job: JobRecord) -> str | None:
    if job.spec.kind != "batch":
        return f"Job {job.id} is {job.spec.a_kind.lower()}, and only a batch job can be requeued."
    if job.spec.slurm and not job.spec.slurm.requeue:
        return f"Job {job.id} was submitted with `--no-requeue`."
    if job.is_being_cancelled:
        return f"Job {job.id} is being cancelled. Run it again with: deque rerun {job.id}"
    if job.ended:
        return f"Job {job.id} has ended. Run it again with: deque rerun {job.id}"
    return None if job.attempt else f"Job {job.id} is in the queue already."


def requeue(job: JobRecord, reason: str, now: float) -> JobRecord:
    """However its processes end from now on, it runs again."""
    if job.stop and job.stop.outcome == "requeued":
        return job
    return stop(job, Stop(outcome="requeued", reason=reason, since=job.stop.since if job.stop else now))


def without_predecessor(job: JobRecord, other_id: int, state: str, now: float) -> JobRecord:
    """A job that needed another to succeed, now that the other has ended in this state."""
    return cancel(job, f"Job {other_id}, which it needed, {ending(state)}.", now)


def backoff(failures: int, first_s: float) -> float:
    """The pause before the retry that follows so many failures."""
    return float(min(first_s * 2 ** min(failures - 1, 30), max(first_s, LONGEST_BACKOFF_S)))


def stop(job: JobRecord, request: Stop) -> JobRecord:
    job = job.but(stop=request, reason=request.reason)
    return job if job.state == "stopping" else job.to("stopping")


def observe(job: JobRecord, reports: Sequence[Report], backoff_s: float, now: float = 0) -> JobRecord:
    """With a report for each rank. The same job if they have no news that is worth storing."""
    job = _with_whereabouts(job, reports)
    assert job.attempt
    starts = [r.started_at for r in reports if r.started_at and not (r.result and r.result.cause == "not_started")]
    if starts and not job.attempt.started_at:
        job = job.with_attempt(started_at=min(starts)).but(started_at=min(starts))
        job = job.to("running") if job.state == "starting" else job
    if (url := reports[0].tracking_url) and url != job.tracking_url:
        job = job.but(tracking_url=url)
    if (driver := reports[0].spark_driver) and driver != job.spark_driver:
        job = job.but(spark_driver=driver)
    if any(report.wants_requeue for report in reports) and not why_no_requeue(job):
        job = requeue(job, "Requeued at its own request.", now)
    elif reports[0].wants_requeue and job.spec.kind == "service" and not job.stop:  # which is no crash
        job = cancel(job, reports[0].failure or "It made way for another replica.", now)
    results = {rank: report.result for rank, report in enumerate(reports) if report.result}
    if not results:
        return job
    rank = _deciding_rank(job, reports, results)
    if all(report.result and not report.collecting for report in reports):
        return _end_attempt(job, reports, rank or 0, backoff_s)
    if rank is not None and not job.stop and len(results) < len(reports):
        job = stop(job, _stop_the_rest(results[rank], rank))
    tasks = job.attempts[-1].tasks
    released = [task.but(released=task.released or task.rank in results) for task in tasks]
    return job if released == tasks else job.with_attempt(tasks=released)


def _with_whereabouts(job: JobRecord, reports: Sequence[Report]) -> JobRecord:
    for task, report in zip(job.attempts[-1].tasks, reports, strict=True):
        if report.node and report.node != task.node:
            tasks = list(job.attempts[-1].tasks)
            tasks[task.rank] = task.but(
                node=report.node, booked_on=task.booked_on or task.node, gpus=report.gpu_ids, gpu_ids=report.gpu_ids
            )
            job = job.with_attempt(tasks=tasks).but(bindings=job.bindings | {report.node: job.bindings[task.node]})
        if report.peer and task.rank not in job.peers:
            job = job.but(peers=job.peers | {task.rank: report.peer})
    return job


def _deciding_rank(job: JobRecord, reports: Sequence[Report], results: Mapping[int, Result]) -> int | None:
    """The task whose end is the attempt's, if there is one yet."""
    stopped = [rank for rank, result in results.items() if result.cause == "stopped"]
    if stopped and job.stop and job.stop.outcome not in ("failed", "succeeded"):  # by a person, or the scheduler
        return stopped[0]
    if job.spec.is_led and 0 in results and (results[0].cause, results[0].exit_code) == ("exited", 0):
        return 0
    # A launcher that was stopped before it could pass a failure on has still noted it.
    failed = {
        rank: reports[rank].failed_at or result.ended_at
        for rank, result in results.items()
        if (result.cause, result.exit_code) != ("exited", 0)
        and (result.cause != "stopped" or not job.stop or _failed_before(reports[rank], job.stop))
    }
    return min(failed, key=failed.__getitem__, default=None)


def _failed_before(report: Report, request: Stop) -> bool:
    return report.failed_at is not None and report.failed_at < request.since


def _stop_the_rest(result: Result, rank: int) -> Stop:
    if (result.cause, result.exit_code) == ("exited", 0):
        return Stop(outcome="succeeded", reason="It has finished, and its workers are leaving.", since=result.ended_at)
    return Stop(outcome="failed", reason=f"Rank {rank} has ended, so the rest are stopped.", since=result.ended_at)


def _end_attempt(job: JobRecord, reports: Sequence[Report], rank: int, backoff_s: float) -> JobRecord:
    report, results = reports[rank], [report.result for report in reports if report.result]
    result = results[rank].but(ended_at=max(result.ended_at for result in results))
    if result.cause == "stopped" and job.stop and job.stop.outcome == "failed":
        result = result.but(cause="exited", exit_code=1)
    if result.cause == "exited" and result.exit_code and report.failed_with:
        result = result.but(exit_code=report.failed_with)
    outcome, reason = _outcome(job, report, result)
    is_the_leads_own = rank == 0 and job.spec.is_led and result.cause == "exited" and not report.failed_at
    if reports[1:] and outcome in ("failed", "lost") and not is_the_leads_own:
        reason = f"Rank {rank}, on {job.attempts[-1].tasks[rank].node}, failed first. {reason}"
    if job.trial and job.trial.verdict and not job.is_being_cancelled:
        outcome, reason = (
            "succeeded",
            job.trial.verdict,
        )  # whatever came after that step, so that timing decides nothing
    outcome, reason, is_final = _with_trouble(job, reports, outcome, reason)
    tasks = [_ended(task, report) for task, report in zip(job.attempts[-1].tasks, reports, strict=True)]
    request, end = job.stop, {"exit_code": result.exit_code, "ended_at": result.ended_at}
    job = job.with_attempt(tasks=tasks, outcome=outcome, reason=reason, **end)
    if job.suspension and job.is_away:
        job = job.but(tenure=job.tenure.but(away_s=job.tenure.away_s + result.ended_at - job.suspension.since))
    job = job.but(stop=None, suspension=None, progress=reports[0].progress, metrics=job.metrics | reports[0].metrics)
    if request and request.outcome == "cancelled" and outcome != "succeeded":
        return job.to("cancelled", reason=request.reason, **end)
    outcomes = [attempt.outcome for attempt in job.attempts]
    failures = job.failed_attempts
    forgiven = min(outcomes.count("lost"), LOSSES_FORGIVEN) if job.spec.saves_cells or job.spec.kind == "worker" else 0
    if outcome == "requeued" and outcomes.count(outcome) > MAX_REQUEUES:
        return job.to("failed", reason=f"It was requeued {MAX_REQUEUES} times, which is the most.", **end)
    if outcome == "preempted" and result.cause != "gpu_taken" and job.spec.slurm and not job.spec.slurm.requeue:
        return job.to("failed", reason=f"{reason} With `--no-requeue`, it does not start again.", **end)
    has_more_time = outcome == "timed_out" and outcomes.count(outcome) <= job.spec.requeues
    if outcome in ("preempted", "requeued") or has_more_time:
        return job.to("pending", reason="", started_at=None)
    if outcome in ("failed", "lost") and failures - forgiven <= job.spec.retries and not is_final:
        return job.to("pending", reason="", started_at=None, retry_at=result.ended_at + backoff(failures, backoff_s))
    if outcome == "succeeded" and job.trial and job.trial.verdict:
        return job.to(outcome, reason=reason, stopped_early=job.trial.is_outdone, **end | {"exit_code": 0})
    return job.to("failed" if outcome == "lost" else outcome, reason=reason, **end)


def _ended(task: Task, report: Report) -> Task:
    exit_code = report.result.exit_code if report.result and report.result.cause == "exited" else None
    return task.but(exit_code=exit_code, files_left=report.files_left)


def _with_trouble(
    job: JobRecord, reports: Sequence[Report], outcome: Outcome, reason: str
) -> tuple[Outcome, str, bool]:
    """A job has not succeeded until its files are safe. The last is whether running it again would be no mend."""
    rank = next((rank for rank, report in enumerate(reports) if report.files_trouble), None)
    if rank is None:
        return outcome, reason, False
    report, node = reports[rank], job.attempts[-1].tasks[rank].node
    where = f" They are still on {node}. Get them with: deque fetch {job.id} DIR" if report.files_left else ""
    trouble = f"some of its files could not be saved: {report.files_trouble}.{where}"
    if outcome != "succeeded":
        return outcome, f"{reason} Also, {trouble}", False
    return "failed" if report.files_left else "lost", f"It ran to its end, but {trouble}", report.files_left


def _with_late_task(job: JobRecord, number: int, rank: int, report: Report, **changes: object) -> JobRecord:
    attempts, tasks = list(job.attempts), list(job.attempts[number - 1].tasks)
    tasks[rank] = _ended(tasks[rank], report)
    attempts[number - 1] = attempts[number - 1].but(tasks=tasks, **changes)
    return job.but(attempts=attempts)


def note_late(job: JobRecord, number: int, rank: int, report: Report, folder: str) -> JobRecord:
    """An attempt's node has handed it over, but another has begun meanwhile. Its files went to that folder."""
    assert report.result
    reason = job.attempts[number - 1].reason
    if folder and report.started_at and not report.files_trouble and f"{folder}/" not in reason:
        how = _outcome(job.but(stop=None), report, report.result)[1] or "It had succeeded."
        reason = f"{reason} Heard from later: {how} Its files are in {folder}/ of the output."
    return _with_late_task(job, number, rank, report, reason=reason)


def count_late(job: JobRecord, number: int, rank: int, report: Report, backoff_s: float) -> JobRecord:
    """The same, where no later attempt has started: the job is as if this one had ended in good time."""
    job = _with_late_task(job, number, rank, report)
    attempt, later = job.attempts[number - 1], job.attempts[number:]
    others = [task for task in attempt.tasks if task.rank != rank]
    if not report.started_at or any(task.files_left for task in others):
        return job
    ended_at = attempt.ended_at or 0
    reports = [report] * len(attempt.tasks)
    for task in others:
        result = Result(
            cause="lost" if task.exit_code is None else "exited", exit_code=task.exit_code, ended_at=ended_at
        )
        reports[task.rank] = Report(place=report.place, started_at=report.started_at, result=result)
    cancel = Stop(outcome="cancelled", reason=job.reason, since=ended_at) if job.state == "cancelled" else None
    # It was given up on a guess, so this is the one change of state that is taken back.
    running = job.but(
        state="running",
        template=attempt.template,
        attempts=[*job.attempts[: number - 1], attempt.but(outcome=None)],
        started_at=attempt.started_at,
        ended_at=None,
        exit_code=None,
        stop=cancel,
    )
    counted = observe(running, reports, backoff_s)
    attempts = [*counted.attempts, *later]
    if counted.attempts[-1].outcome == "lost":  # which is no news
        return job
    if not counted.ended and (job.state == "pending" or later):
        return job.but(attempts=attempts, metrics=counted.metrics)
    return counted.but(attempts=attempts, retry_at=None, held=False, held_by=None)


def _outcome(job: JobRecord, report: Report, result: Result) -> tuple[Outcome, str]:
    if job.stop and (job.stop.outcome == "requeued" or (job.stop.outcome == "cancelled" and report.wants_requeue)):
        return job.stop.outcome, job.stop.reason  # it is unfinished, even if it left with code 0
    match result.cause:
        case "stopped" if job.stop:
            return job.stop.outcome, job.stop.reason
        case "exited" if result.exit_code == 0:
            return "succeeded", ""
        case "exited" if result.warned:
            return "timed_out", "Stopped on the warning before its time limit. Give it longer with --time."
        case "exited":
            return "failed", report.failure or _exit_in_words(result.exit_code or 0)
        case "timed_out":
            return "timed_out", at_its_limit(job)
        case "out_of_memory":
            return "failed", out_of_memory(job.spec.resources.memory, result.peak_memory_bytes)
        case "not_started":
            return "failed", result.message
        case "gpu_taken":
            return "preempted", result.message or "Another controller on the node took its GPU first."
        case "evicted" if job.spec.kind in ("batch", "worker", "service"):  # interactive work can't simply start again
            return "preempted", f"{result.message}."
        case _:
            return "lost", f"Lost: {result.message or 'its keeper process was told to end'}."


def at_its_limit(job: JobRecord) -> str:
    mend = "" if job.spec.is_interactive or job.spec.kind == "service" else " Give it longer with --time."
    return f"Reached its time limit of {format_duration(job.choice.time_limit_s)}.{mend}"


def _exit_in_words(code: int) -> str:
    if code - 128 in list(signal.Signals):
        return f"Killed by {signal.Signals(code - 128).name} (exit code {code})."
    return f"Exited with code {code}."
