"""Checks what a job says about other jobs, warnings and notices."""

import math
from datetime import datetime
from urllib.parse import unquote

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.controller.telemetry.notifications.channels import is_webhook
from jupyter_deque.controller.telemetry.notifications.outbox import recipients
from jupyter_deque.model.begin import begin_at, in_words, zone_of
from jupyter_deque.model.errors import Forbidden, NotFound, refuse
from jupyter_deque.model.job import Ref, set_id_of, set_ref
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import listing
from jupyter_deque.model.units import format_duration

LATE_AFTER_S = 60


def settle_control(draft: Draft, spec: Spec) -> Spec:
    if spec.warning and spec.time_limit and spec.warning.before >= spec.time_limit:
        before, limit = format_duration(spec.warning.before), format_duration(spec.time_limit)
        draft.warn(f"The warning is due {before} before a limit of {limit}, so it comes as the job starts.")
    spec = spec.but(notify=spec.notify or (["end"] if spec.notify_to else []))
    _check_recipients(draft, spec)
    refs = [*spec.after, *spec.after_any]
    if len(refs) == 1 and isinstance(only := refs[0], int) and not spec.slurm and draft.known.jobs.array_indices(only):
        draft.warn(f"Job {only} is only the first of its array. To wait for all of that, write {set_ref(only)}.")
    return spec.but(after=_existing(draft, spec.after), after_any=_existing(draft, spec.after_any))


def _parts_of(draft: Draft, ref: Ref) -> list[Ref]:
    """A flow stands for its steps."""
    is_flow = isinstance(ref, str) and ref.startswith("f")
    return [step.ref for step in draft.known.jobs.get_flow(set_id_of(str(ref))).steps] if is_flow else [ref]


def begin_of(draft: Draft, spec: Spec, now: float) -> datetime | None:
    """To the second, and never sooner than was asked."""
    if not spec.begin:
        return None
    if spec.kind != "batch":
        raise refuse("begin", f"{spec.a_kind} is for someone who is there. Remove --begin, or submit a script.")
    try:
        when = begin_at(
            spec.begin, datetime.fromtimestamp(now, zone_of(draft.origin.time_zone, draft.origin.utc_offset_s))
        )
    except ValueError as error:
        raise refuse("begin", str(error)) from None
    if when.timestamp() < now - LATE_AFTER_S:
        draft.warn(f"{in_words(when)} has passed, so it queues at once.")
    return when if when.timestamp() <= now else datetime.fromtimestamp(math.ceil(when.timestamp()), when.tzinfo)


def _existing(draft: Draft, given: list[Ref]) -> list[Ref]:
    jobs = draft.known.jobs
    try:
        given = [one for ref in given for one in _parts_of(draft, ref)]
        ids = {ref for ref in given if isinstance(ref, int)}
        sets = {jobs.get_set(set_id_of(ref)).id for ref in given if isinstance(ref, str)}
        if missing := ids - jobs.states(ids).keys():
            jobs.get(min(missing))
    except NotFound as error:
        raise refuse("after", error.message) from None
    if service := min(sets & jobs.active.services, default=None):
        raise refuse("after", f"s{service} is a service, which has no end to wait for. Remove it.")
    return [*sorted(ids), *map(set_ref, sorted(sets))]


def _check_recipients(draft: Draft, spec: Spec) -> None:
    settings = draft.known.settings
    prefixes = tuple(prefix if prefix.count("/") > 2 else f"{prefix}/" for prefix in settings.webhook_prefixes)
    for recipient in spec.notify_to:
        if not is_webhook(recipient):
            if not settings.smtp_host:
                raise refuse("notify_to", "The controller has no mail server. An admin sets `smtp_host`.")
        elif not draft.caller.admin and (not recipient.startswith(prefixes) or ".." in unquote(recipient)):
            raise Forbidden(f"A webhook must start with one of: {listing(prefixes)}. An admin sets `webhook_prefixes`.")
    if spec.notify and not recipients(settings, draft.caller.name, spec):
        draft.warn("No notice will be sent, since there is nowhere to send it. Give --notify-to an address or a URL.")
