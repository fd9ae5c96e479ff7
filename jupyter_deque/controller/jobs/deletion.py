"""Deleting jobs, by hand or by age. Nothing that a user made goes with age, unless they or an admin say so."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from jupyter_deque.controller.auth.identity import files_owner
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.pacing import batches, paced
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.job import JobRecord, Ref, set_ref
from jupyter_deque.model.job_set import JobSet
from jupyter_deque.model.storage import Deletion
from jupyter_deque.node.accounts import acting_as
from jupyter_deque.payload import saves
from jupyter_deque.transport.background import in_thread

JOBS_AT_A_TIME = 50
RESUMED_AT_A_TIME = 10
PARKS_NOTE = "parks_expired_until"


@dataclass
class Deleter:
    settings: Controller
    database: Database
    jobs: JobRepository
    folders: JobFolders
    disk: DiskWatch
    _tidied: set[int] = field(default_factory=set)

    def why_kept(self, job_id: int, user: str, set_id: int | None) -> str | None:
        active = self.jobs.active
        refs: list[Ref] = [job_id, set_ref(set_id)] if set_id else [job_id]
        if entry := active.entries.get(job_id):
            return f"Job {job_id} is {entry.state}. End it first with: deque cancel {job_id}"
        if resumers := active.resumers.get(job_id):
            return f"{_one_of(resumers)} has yet to copy the output of job {job_id}. Delete it once that has started."
        for ref in refs:
            if (successors := active.successors.get((ref, user))) and self._passes_files_on(job_id):
                return f"{_one_of(successors)} needs the files that job {job_id} wrote. Delete it once that has ended."
        if job_id in active.dependents or (set_id not in active.sets and refs[-1] in active.dependents):
            return f"The jobs that waited for job {job_id} are still being told of its end. Try again in a moment."
        return None

    def _passes_files_on(self, job_id: int) -> bool:
        """A flow's step passes on its output, and any job what it wrote beside its code."""
        job = self.jobs.find(job_id)
        return bool(job and job.step) or self.folders.of(job_id).has_written()

    async def delete(self, jobs: Sequence[JobRecord]) -> None:
        for job in jobs:
            if reason := self.why_kept(job.id, job.user, job.sweep):
                raise Conflict(reason)

        def remove_folders() -> None:
            for job in jobs:
                self.folders.of(job.id).remove()

        # Files first: that frees a full disk, and a crash in between leaves a job that can be deleted again.
        await in_thread(remove_folders)
        self.jobs.delete([job for job in self._find([job.id for job in jobs]) if job.ended])

    async def delete_set(self, job_set: JobSet) -> None:
        """All its jobs, or none if one must be kept."""
        if job_set.id in self.jobs.active.services:
            raise Conflict(f"s{job_set.id} is a service that is up. First run: deque service down {job_set.name}")
        if job_set.id in self.jobs.active.sets:
            raise Conflict(f"Sweep s{job_set.id} has not ended. End it first with: deque cancel s{job_set.id}")
        async for job_id in paced(self.jobs.ids_in(job_set)):
            if reason := self.why_kept(job_id, job_set.user, job_set.id):
                raise Conflict(reason)
        self.jobs.delete([], self.jobs.find_set(job_set.id))
        async for batch in paced(batches(self.jobs.table.ids_in_set(job_set.id), JOBS_AT_A_TIME)):
            await self.delete(self._find(batch))

    def _find(self, job_ids: Sequence[int]) -> list[JobRecord]:
        return [job for job_id in job_ids if (job := self.jobs.find(job_id))]

    async def delete_older(self, user: str | None, age_s: float, *, dry_run: bool) -> Deletion:
        """The jobs that ended longer ago than that: one user's, or all."""
        deleted, size, kept = list[int](), 0, list[str]()
        before, after = time.time() - age_s, (0.0, 0)
        while ends := self.jobs.table.ended_between(after, before, user, JOBS_AT_A_TIME):
            after = ends[-1]
            sizes = await self.disk.measure_jobs([job_id for _, job_id in ends])
            jobs = []
            for job in self._find(list(sizes)):  # as they are after that wait
                if reason := self.why_kept(job.id, job.user, job.sweep):
                    kept.append(reason)
                else:
                    jobs.append(job)
            if not dry_run:
                await self.delete(jobs)
            size += sum(sizes[job.id] for job in jobs)
            deleted += [job.id for job in jobs]
        async for set_id in paced(self.jobs.set_table.ended_before(before, user)):
            job_set = self.jobs.find_set(set_id)
            ids = list(job_set.unmade.ids()) if job_set and job_set.unmade else []
            if self.jobs.active.dependents.keys().isdisjoint([*ids, set_ref(set_id)]):
                deleted += ids
                self.jobs.delete([], None if dry_run else job_set)
        return Deletion(jobs=sorted(deleted), size_bytes=size, kept=kept)

    async def expire_jobs(self) -> None:
        if self.settings.retention:
            await self.delete_older(None, self.settings.retention, dry_run=False)

    async def expire_parks(self) -> None:
        """The variables that Deque saved as it stopped a kernel. One parked by hand has succeeded, and stays."""
        before = time.time() - self.settings.leftovers_s
        async for _ in paced(range(20)):
            ended_at, job_id = (self.database.note(PARKS_NOTE) or "0 0").split()
            ends = self.jobs.table.ended_between((float(ended_at), int(job_id)), before, None, JOBS_AT_A_TIME)
            if not ends:
                return
            for job in self._find([job_id for _, job_id in ends]):
                if job.spec.kind == "kernel" and job.state != "succeeded":
                    await in_thread(partial(self._remove_park, job))
                    await self.disk.measure_jobs([job.id])
            self.database.jot(partial(self.database.put_note, PARKS_NOTE, " ".join(map(repr, ends[-1]))))

    async def remove_resumed_parks(self) -> None:
        """A kernel's job starts with a copy of the last one's variables, so those need not wait to expire."""
        active = self.jobs.active
        self._tidied &= active.interactive
        for job in self._find(sorted(active.interactive - self._tidied)):
            if job.has_run:
                self._tidied.add(job.id)
                for earlier in self._resumed_by(job):
                    if earlier.state != "succeeded" and not active.resumers.get(earlier.id):
                        await in_thread(partial(self._remove_park, earlier))
                        await self.disk.measure_jobs([earlier.id])

    def _resumed_by(self, job: JobRecord) -> list[JobRecord]:
        """Several, since a job may come and go between two chores."""
        chain = [job]
        while len(chain) <= RESUMED_AT_A_TIME and (last := chain[-1]).spec.kind == "kernel" and last.resumes:
            if not (earlier := self.jobs.find(last.resumes.job)):
                break
            chain.append(earlier)
        return [earlier for earlier in chain[1:] if earlier.spec.kind == "kernel"]

    def _remove_park(self, job: JobRecord) -> None:
        with suppress(OSError), acting_as(files_owner(job.user, self.settings)):
            saves.remove(str(self.folders.of(job.id).output / job.variables_folder))


def _one_of(refs: set[Ref]) -> str:
    ref = next(iter(refs))
    return f"{'Job' if isinstance(ref, int) else 'Sweep'} {ref}"
