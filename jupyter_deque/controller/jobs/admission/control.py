"""Checks what a job says about other jobs, warnings and notices."""

from __future__ import annotations

from urllib.parse import unquote

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.controller.telemetry.notifications.channels import is_webhook
from jupyter_deque.controller.telemetry.notifications.outbox import recipients
from jupyter_deque.model.errors import Forbidden, NotFound, refuse
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import listing
from jupyter_deque.model.units import format_duration


def settle_control(draft: Draft, spec: Spec) -> Spec:
    if spec.warning and spec.time_limit and spec.warning.before >= spec.time_limit:
        before, limit = format_duration(spec.warning.before), format_duration(spec.time_limit)
        draft.warn(f"The warning is due {before} before a limit of {limit}, so it comes as the job starts.")
    spec = spec.but(notify=spec.notify or (["end"] if spec.notify_to else []))
    _check_recipients(draft, spec)
    return spec.but(after=_job_ids(draft, spec.after), after_any=_job_ids(draft, spec.after_any))


def _job_ids(draft: Draft, given: list[int | str]) -> list[int]:
    ledger = draft.core.ledger
    try:
        groups = [ledger.sweep(int(id[1:])) if isinstance(id, str) else [ledger.get(id)] for id in given]
    except NotFound as error:
        raise refuse("after", error.message) from None
    return sorted({job.id for group in groups for job in group})


def _check_recipients(draft: Draft, spec: Spec) -> None:
    settings = draft.core.settings
    for recipient in spec.notify_to:
        if not is_webhook(recipient) and not settings.smtp_host:
            raise refuse("notify_to", "The controller has no mail server. An admin sets `smtp_host`.")
        prefixes = [prefix if prefix.count("/") > 2 else f"{prefix}/" for prefix in settings.webhook_prefixes]
        if (
            is_webhook(recipient)
            and not draft.caller.admin
            and (not recipient.startswith(tuple(prefixes)) or ".." in unquote(recipient))
        ):
            raise Forbidden(f"A webhook must start with one of: {listing(prefixes)}. An admin sets `webhook_prefixes`.")
    if spec.notify and not recipients(settings, draft.caller.name, spec):
        draft.warn("No notice will be sent, since there is nowhere to send it. Give --notify-to an address or a URL.")
