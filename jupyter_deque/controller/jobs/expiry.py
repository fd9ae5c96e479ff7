"""What goes with age. Nothing that a user made does, unless they or an admin say so."""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from jupyter_deque.controller.auth.identity import files_owner
from jupyter_deque.controller.jobs import actions
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.storage import Deletion
from jupyter_deque.node.accounts import acting_as
from jupyter_deque.payload.variables import FILE
from jupyter_deque.transport.background import in_thread

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

JOBS_AT_A_TIME = 100
PARKS_MARK = "parks_expired_until"


async def delete_older(core: Core, user: str | None, age_s: float, *, dry_run: bool) -> Deletion:
    """The jobs that ended longer ago than that: one user's, or all."""
    deleted, size, kept = list[int](), 0, list[str]()
    before, after = time.time() - age_s, (0.0, 0)
    while page := core.store.ended_between(after, before, user, JOBS_AT_A_TIME):
        after, sizes = max(page), await core.disk.measure_jobs([job.id for job in page.values()])
        jobs = [job for old in page.values() if (job := core.ledger.find(old.id))]  # as they are after that wait
        reasons = actions.reasons_to_keep(core, jobs)
        jobs = [job for job in jobs if job.id not in reasons]
        size += sum(sizes[job.id] for job in jobs)
        if not dry_run:
            await actions.delete(core, jobs)
        deleted += [job.id for job in jobs]
        kept += reasons.values()
    return Deletion(jobs=sorted(deleted), size_bytes=size, kept=kept)


async def expire_parks(core: Core) -> None:
    """The variables that Deque saved as it stopped a kernel. One that was parked by hand has succeeded, and stays."""
    store, before = core.store, time.time() - core.settings.leftovers_s
    for _ in range(10):
        ended_at, job_id = (store.note(PARKS_MARK) or "0 0").split()
        if not (page := store.ended_between((float(ended_at), int(job_id)), before, None, JOBS_AT_A_TIME)):
            return
        for job in page.values():
            if job.spec.kind == "kernel" and job.state != "succeeded":
                await in_thread(partial(_remove_park, core, job))
                await core.disk.measure_jobs([job.id])
        store.jot(partial(store.put_note, PARKS_MARK, " ".join(map(repr, max(page)))))
        await asyncio.sleep(0)


def _remove_park(core: Core, job: JobRecord) -> None:
    with suppress(OSError), acting_as(files_owner(job.user, core.settings)):
        os.unlink(core.folder(job.id).output / job.variables_folder / FILE)
