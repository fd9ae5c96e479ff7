"""Which changes are worth a notice, and what it says. Pure functions."""

from collections.abc import Mapping
from typing import Literal

from jupyter_deque.model.base import Model
from jupyter_deque.model.control import Occasion
from jupyter_deque.model.job import JobRecord, ending
from jupyter_deque.model.text import printable, states_in_words
from jupyter_deque.model.units import rough_duration

LONGEST_LEAD_S = 600


class Notice(Model):
    """The body of a webhook."""

    occasion: Occasion | Literal["health", "intruder", "storage"]
    text: str
    job: int | None = None
    sweep: int | None = None
    name: str | None = None
    user: str | None = None
    state: str | None = None
    reason: str = ""
    exit_code: int | None = None
    more: str | None = None
    """The words of a `deque` command that shows more, where that isn't the job's own page."""

    @property
    def subject(self) -> str:
        return f"[Deque] {' '.join(self.text.partition(chr(10))[0].split())}"


def limit_notice_at(job: JobRecord) -> float | None:
    """With the job's warning signal, or else a tenth of its limit ahead, and at most ten minutes."""
    if "limit" not in job.spec.notify or job.state != "running" or job.deadline in (None, job.told_of_deadline):
        return None
    lead_s = job.spec.warning.before if job.spec.warning else min(job.choice.time_limit_s / 10, LONGEST_LEAD_S)
    return (job.deadline or 0) - lead_s


def notice_of(
    before: JobRecord | None, job: JobRecord, now: float, *, sweep_states: Mapping[str, int] | None
) -> Notice | None:
    """`sweep_states` is given with the last of a sweep's jobs to end."""
    wanted, who = job.spec.notify, f"Job {job.id} ({' '.join(printable(job.name).split())})"
    just_ended = job.attempts[-1] if before and before.attempt and not job.attempt else None
    found: tuple[Occasion, str] | None = None
    if job.state in ("failed", "timed_out") and "failure" in wanted:
        found = "failure", f"{who} {job.state.replace('_', ' ')}.\n{job.reason}"
    elif job.ended and "end" in wanted and not job.sweep:
        found = "end", f"{who} {ending(job.state)}.\n{job.reason}"
    elif just_ended and just_ended.outcome == "preempted" and "preemption" in wanted:
        found = "preemption", f"{who} was preempted.\n{just_ended.reason} It is back in the queue, with its output."
    elif before and job.told_of_deadline not in (None, before.told_of_deadline):
        left = rough_duration((job.told_of_deadline or now) - now)
        found = "limit", f"{who} reaches its time limit in {left}.\nTo add time: deque extend {job.id} 1h"
    elif before and job.state == "running" and before.state in ("pending", "starting") and "start" in wanted:
        found = "start", f"{who} has started."
    if sweep_states and "end" in wanted:  # one notice for all, in place of one for each
        last = f"\n{found[1]}" if found else ""
        found = "end", f"Sweep s{job.sweep} has ended: {states_in_words(sweep_states)}.{last}"
    if found is None:
        return None
    facts = {name: getattr(job, name) for name in ("sweep", "name", "user", "state", "reason", "exit_code")}
    return Notice(occasion=found[0], text=found[1].strip(), job=job.id, **facts)
