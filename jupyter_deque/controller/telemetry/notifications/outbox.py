"""Notices are stored with the change that causes them, and sent aside, so a dead server delays no job."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import Literal

from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.jobs import Change, JobRepository
from jupyter_deque.controller.store.notices import UnsentNotices
from jupyter_deque.controller.telemetry.notifications.channels import is_webhook, post_webhook, send_mail
from jupyter_deque.controller.telemetry.notifications.compose import Notice, notice_of
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import printable
from jupyter_deque.transport.background import in_thread

MAX_TRIES = 12  # with doubling pauses from 2 s, a little over an hour

log = logging.getLogger(__name__)


def recipients(settings: Controller, user: str, spec: Spec) -> list[str]:
    if spec.notify_to:
        return list(spec.notify_to)
    address = settings.email_addresses.get(user) or (
        user and settings.email_domain and f"{user}@{settings.email_domain}"
    )
    return [recipient for recipient in (settings.smtp_host and address, settings.webhook_url) if recipient]


class Outbox:
    def __init__(self, database: Database, jobs: JobRepository, settings: Controller) -> None:
        self._database, self._jobs, self._settings = database, jobs, settings
        self._unsent = UnsentNotices(database)
        self._senders: dict[str, asyncio.Task[None]] = {}
        self.trouble: dict[str, str] = {}
        """The last failure of each server that is failing."""
        jobs.recorders.append(self._record)

    async def run(self) -> None:
        for server in self._unsent.servers():
            self._send_for(server)
        try:
            await asyncio.Future()
        finally:
            for sender in self._senders.values():
                sender.cancel()

    def _record(self, changes: Sequence[Change]) -> None:
        changes = [change for change in changes if change.job.spec.notify]
        last_to_end = {job.sweep: job.id for _, job, _ in changes if job.sweep and job.ended and not job.spec.service}
        for before, job, _ in changes:
            states = None
            if job.sweep and last_to_end.get(job.sweep) == job.id and "end" in job.spec.notify:
                stored = self._jobs.set_table.get(job.sweep)  # memory still has it as it was
                summary = stored and self._jobs.summary(stored)
                states = summary.states if summary and summary.ended else None
            if notice := notice_of(before, job, time.time(), sweep_states=states):
                self._put(notice, recipients(self._settings, job.user, job.spec))

    def tell(self, occasion: Literal["health", "intruder"], text: str, more: str, job: JobRecord | None = None) -> None:
        """Tells the admins, and the job's owner. Call it within a transaction."""
        notice = Notice(occasion=occasion, text=printable(text), more=more, job=job.id if job else None)
        self._put(notice, [*self._admins(), *(recipients(self._settings, job.user, job.spec) if job else ())])

    def tell_of_storage(self, text: str, user: str) -> None:
        """Tells that user, or without one the admins. Call it within a transaction."""
        first, _, rest = printable(text).partition(": ")
        notice = Notice(occasion="storage", text=f"{first}.\n{rest}", more="storage", user=user or None)
        self._put(notice, recipients(self._settings, user, Spec()) if user else self._admins())

    def tell_of_schedule(self, name: str, user: str, spec: Spec, reason: str) -> None:
        """Of a run that was given up. Call it within a transaction."""
        text = f"Schedule {name} could not submit its run.\n{printable(reason)}"
        notice = Notice(occasion="failure", text=text, name=name, user=user, more=f"schedule show {name}")
        self._put(notice, recipients(self._settings, user, spec))

    def _admins(self) -> list[str]:
        settings = self._settings
        admins = [to for user in ("", *settings.admin_users) for to in recipients(settings, user, Spec())]
        if settings.admin_emails and settings.smtp_host:
            return [*settings.admin_emails, *filter(is_webhook, admins)]
        return admins

    def _put(self, notice: Notice, everyone: list[str]) -> None:
        for recipient in dict.fromkeys(everyone):
            server = recipient.split("/")[2].rpartition("@")[2] if is_webhook(recipient) else "the mail server"
            self._unsent.add(server, recipient, notice.model_dump_json())
            self._send_for(server)

    def _send_for(self, server: str) -> None:
        """A sender for each server, so that one that hangs holds up no other. It first runs after the commit."""
        if server not in self._senders:
            self._senders[server] = asyncio.create_task(self._send_all(server))

    async def _send_all(self, server: str) -> None:
        try:
            while row := self._unsent.next_for(server):
                number, recipient, body, tries, due_at = row
                if due_at > time.time():
                    await asyncio.sleep(min(due_at - time.time(), 1))  # a newer notice may be due sooner
                    continue
                error = await self._send(recipient, Notice.model_validate_json(body))
                self.trouble.pop(server, None)
                if error:
                    self.trouble[server] = error
                    log.warning("A notice could not be sent to %s: %s", server, error)
                if error and tries + 1 < MAX_TRIES:
                    self._database.write(partial(self._unsent.postpone, number, time.time() + 2 ** (tries + 1)))
                else:
                    self._database.write(partial(self._unsent.delete, number))
        except DiskFull as error:
            log.error("%s", error)
        finally:
            del self._senders[server]

    async def _send(self, recipient: str, notice: Notice) -> str | None:
        """What went wrong, if anything."""
        send = post_webhook if is_webhook(recipient) else partial(send_mail, self._settings)
        try:
            await in_thread(partial(send, recipient, notice))
        except Exception as error:  # the libraries raise many kinds, and each only means "not sent"
            return str(error) or type(error).__name__
        return None
