"""The one way in for every job: merge, admit, store. The loop wakes on the event that storing gives."""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.jobs.admission import exact, reruns
from jupyter_deque.controller.jobs.admission.admit import admit
from jupyter_deque.controller.jobs.admission.draft import Aside, Draft, Known, NotReady
from jupyter_deque.controller.jobs.admission.layers import expand_job_file, merge_layers, merge_over, stripped
from jupyter_deque.controller.jobs.admission.records import Admitted, admitted
from jupyter_deque.controller.jobs.dependencies import Dependencies
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.jobs.provenance import provenance_of
from jupyter_deque.controller.jobs.user_paths import UserPaths
from jupyter_deque.controller.store.origins import Receipt, Receipts, encode
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, FilesNeeded, Forbidden, TooLarge
from jupyter_deque.model.job import JobRecord, Resumption
from jupyter_deque.model.origin import Origin, Rerun, Submission
from jupyter_deque.model.raw_spec import add_to, text_at
from jupyter_deque.model.spec import merge
from jupyter_deque.model.sweep import check_not_fixed
from jupyter_deque.model.text import count

T = TypeVar("T")
MAX_ACTIVE_JOBS = 200_000
Gather = Callable[[str, Json], Json]
"""Reads the origin of a job with this spec, as if it was typed in this folder."""


@dataclass
class Submissions:
    known: Known
    receipts: Receipts
    dependencies: Dependencies
    disk: DiskWatch
    directory: Directory
    gather: Gather
    clock: Callable[[], float]
    paths: UserPaths = field(default_factory=UserPaths)

    async def submit(
        self, caller: Caller, submission: Submission, key: str | None, again: JobRecord | None = None
    ) -> list[int]:
        """The new jobs' ids. With `again`, the submission changes that job. A repeated `key` gives the first answer."""
        if again and again.user != caller.name:  # it would run their code and variables with the caller's rights
            raise Forbidden(f"Job {again.id} is {again.user}'s, and only they can run it again.")
        if again and again.spec.kind == "worker":
            raise Conflict(f"Job {again.id} ran an executor's calls, which only its caller has. Run that code again.")
        await self.directory.learn_files_owner(caller.name)
        await self.disk.look()
        try:
            return await _until_ready(
                partial(self._submit, caller, submission, key, again, Aside(self.paths, caller.name))
            )
        except FilesNeeded as need:
            if again:
                need.details["folder"] = self.known.jobs.origins.get(again.origin_key).folder
            raise

    async def preview(self, caller: Caller, submission: Submission) -> Admitted:
        """What `submit` would store."""
        new_draft = partial(Draft, self.known, caller, aside=Aside(self.paths, caller.name), is_preview=True)
        return (await _until_ready(partial(self._prepare, new_draft, submission, None)))[1]

    def _submit(
        self, caller: Caller, submission: Submission, key: str | None, again: JobRecord | None, aside: Aside
    ) -> list[int]:
        jobs, request = self.known.jobs, json.dumps([submission.spec(), again and again.id], sort_keys=True)
        digest = hashlib.sha256(request.encode()).hexdigest()
        if key and (receipt := self.receipts.get(caller.name, key)):
            if receipt.digest != digest:
                raise Conflict("This Idempotency-Key was used for another request. Use a new key for a new job.")
            return receipt.jobs
        self.disk.require_space(caller.name)
        draft, new = self._prepare(partial(Draft, self.known, caller, aside=aside), submission, again)
        origin = encode(draft.origin)
        new = new._replace(pattern=new.pattern.but(origin_key=origin.key))
        ids = list(range(new.pattern.id, new.pattern.id + new.size))

        def store_the_rest() -> None:
            jobs.origins.put(origin)
            if key:
                self.receipts.put(caller.name, key, Receipt(digest, ids))

        if new.points:
            jobs.add_set(new.job_set(), new.points, new.request(), store_the_rest)
        else:
            old = jobs.find(again.id) if again and not again.spec.sweep else None
            amended = [old.but(rerun_as=ids[0])] if old and old.ended else []
            jobs.commit([new.first_job()], also=store_the_rest, amended=amended)
        return ids

    def _prepare(
        self, new_draft: Callable[[Origin], Draft], submission: Submission, again: JobRecord | None
    ) -> tuple[Draft, Admitted]:
        origin = submission.origin
        if again and isinstance(submission, Rerun) and submission.exact:
            origin = exact.origin_for(self.known.jobs.origins.get(again.origin_key), origin)
        elif again:
            origin = reruns.origin_again(self.known, again, submission)
        if origin:
            origin = reruns.with_fresh_credentials(origin, submission.origin) if again else origin
            return self._admit(new_draft(origin), submission, again)
        # A bare HTTP request. Only for the controller's own account can we stand in for the client.
        draft = new_draft(Origin(folder="/", python="python3", conda_environments={}))
        account, user, request = draft.caller.account, draft.caller.name, submission.spec()
        home = account.home if account else "/nonexistent"
        folder = os.path.normpath(os.path.join(home, submission.work_dir or "."))
        submission = submission.but(work_dir=folder) if submission.work_dir else submission
        bare = {"has_folder": submission.work_dir is not None, "unpackable": f"No node has the folder {folder}."}
        if not account or not account.is_own:
            variables = {"HOME": home, "USER": user, "LOGNAME": user, "PATH": os.environ["PATH"]}
            return self._admit(
                new_draft(draft.origin.but(folder=folder, variables=variables, **bare)), submission, None
            )
        look_at = draft.aside.look_at
        found = look_at(submission.file or folder, self.gather, folder, request | {"work_dir": "."}) | bare
        for _ in range(len(submission.templates) + 2):  # each template, a job file and its script may name more
            try:
                return self._admit(new_draft(Origin.parse(found)), submission, None)
            except FilesNeeded as need:
                if not text_at(need.spec, "source", "git"):
                    found = add_to(found, look_at(text_at(need.spec, "file") or folder, self.gather, folder, need.spec))
        return self._admit(new_draft(Origin.parse(found)), submission, None)

    def _admit(self, draft: Draft, submission: Submission, again: JobRecord | None) -> tuple[Draft, Admitted]:
        check_not_fixed(given := submission.spec())
        request = expand_job_file(draft, given)
        is_exact = isinstance(submission, Rerun) and submission.exact
        if again and isinstance(submission, Rerun):
            if is_exact:
                again, request = exact.prepare(draft, again, submission, request)
            again = stripped(again, submission.without) if submission.without else again
            changes = reruns.completed(draft, again, request)
            request = merge(again.request, changes)
            layers = merge_layers(draft, request) if "templates" in changes else merge_over(draft, again, changes)
        else:
            layers = merge_layers(draft, request)
        if warning := self.disk.warning_for(draft.caller.name):
            draft.warn(warning)
        choices = admit(draft, layers)
        reruns.warn_of_credentials(draft, choices)
        new = admitted(draft, choices, request, now := self.clock())
        job = self.dependencies.settled(new.pattern, now)
        if again and is_exact:
            job = exact.as_before(job, again, provenance_of(self.known.jobs.records, again))
        if again and isinstance(submission, Rerun) and submission.resume:
            source = reruns.to_resume(self.known.jobs, again)
            job = job.but(resumes=Resumption(job=source.id, variables_folder=again.variables_folder))
            if again.spec.kind == "kernel" and again.variables_folder:  # one kernel has one, through all its jobs
                job = job.but(variables_folder=again.variables_folder)
        self.check_limits(draft.caller.name, new.size)
        return draft, new._replace(pattern=job)

    def check_limits(self, user: str, more: int) -> None:
        active, most = self.known.jobs.active, self.known.settings.max_jobs_per_user
        if len(active.entries) + more > MAX_ACTIVE_JOBS:
            raise TooLarge(f"At most {MAX_ACTIVE_JOBS} jobs can wait or run. Submit more when some have ended.")
        if (has := active.count(user=user).total()) + more > most:
            raise TooLarge(
                f"A user may have {count(most, 'job')} waiting or running. {user} has {has}, and this would "
                f"add {more}. Submit it when some have ended, or ask an admin to raise max_jobs_per_user."
            )


async def _until_ready(attempt: Callable[[], T]) -> T:
    began_at = time.monotonic()
    while True:
        try:
            return attempt()
        except NotReady as waiting:
            left_s = waiting.patience_s and max(began_at + waiting.patience_s - time.monotonic(), 0)
            await asyncio.wait(waiting.tasks, timeout=left_s)
