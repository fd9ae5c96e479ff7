"""A job's own token. It is good for as long as its attempt lasts, and is never an admin's."""

import dataclasses
import hmac
import re
from dataclasses import dataclass

from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.credentials import JOB_TOKEN_PREFIX
from jupyter_deque.model.errors import Unauthenticated
from jupyter_deque.model.job import JobRecord


@dataclass
class JobTokens:
    jobs: JobRepository
    directory: Directory

    def _job_of(self, text: str) -> JobRecord:
        match = re.fullmatch(rf"{JOB_TOKEN_PREFIX}([0-9]{{1,18}})_[0-9a-f]+", text)
        job = self.jobs.find(int(match[1])) if match else None
        if not job or not job.attempt or not hmac.compare_digest(job.token, text):
            raise Unauthenticated("This is not the token of a job that runs. Each ends with its job.")
        return job

    async def identify(self, text: str) -> Caller:
        job = self._job_of(text)
        # What it submits is trusted as far as it was itself.
        caller = await self.directory.submitter(job.user, job.choice.probe.trust if job.choice.probe else "remote")
        return dataclasses.replace(caller, admin=False, job=self._job_of(text).id)  # it may have ended meanwhile
