"""What users do with services."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.jobs.admission.records import Admitted
from jupyter_deque.controller.jobs.submissions import Submissions
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.schedules import context
from jupyter_deque.controller.schedules.owners import Owners, submitter_of
from jupyter_deque.controller.services.replicas import Replicas
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.named import look_up
from jupyter_deque.controller.store.origins import encode
from jupyter_deque.model.credentials import SERVICE_TOKEN_PREFIX
from jupyter_deque.model.errors import DequeError, Forbidden, NotFound, TooLarge, refuse
from jupyter_deque.model.job_set import JobSet
from jupyter_deque.model.origin import Origin, Submission
from jupyter_deque.model.service import (
    NewServiceToken,
    ServiceChange,
    ServiceRecord,
    StoredToken,
    Version,
)
from jupyter_deque.model.serving import Serving
from jupyter_deque.model.share import names_of
from jupyter_deque.model.spec import with_secrets
from jupyter_deque.model.token import digest_of

MAX_OF_A_USER = 50
MAX_SERVICES = 1000
MAX_TOKENS = 50


def record_of(job_set: JobSet) -> ServiceRecord:
    assert job_set.service
    return job_set.service


@dataclass
class Services:
    jobs: JobRepository
    submissions: Submissions
    replicas: Replicas
    owners: Owners
    clock: Callable[[], float]

    def _all(self) -> list[JobSet]:
        return [self.jobs.active.sets[set_id] for set_id in self.jobs.active.services]

    def visible_to(self, caller: Caller) -> dict[str, JobSet]:
        """One's own by NAME, and others' by OWNER/NAME."""
        names = names_of(caller.name, caller.groups)
        found = (one for one in self._all() if caller.may_manage(one.user) or names.intersection(record_of(one).allow))
        return {(one.name if one.user == caller.name else f"{one.user}/{one.name}"): one for one in found}

    def get(self, caller: Caller, name: str) -> JobSet:
        return look_up("service", name.removeprefix(f"{caller.name}/"), self.visible_to(caller))

    def get_own(self, caller: Caller, name: str) -> JobSet:
        """Not even for an admin, who could otherwise let themselves in."""
        if (job_set := self.get(caller, name)).user != caller.name:
            raise Forbidden(f"Service {name} is {job_set.user}'s, and only they can change it.")
        return job_set

    def _save(self, job_set: JobSet, service: ServiceRecord) -> JobSet:
        self.jobs.commit([], [job_set := job_set.but(service=service)])
        self.replicas.look_at(job_set.id)
        return job_set

    async def up(self, caller: Caller, name: str, submission: Submission, *, replace: bool) -> JobSet:
        """A new version, with its first replica. One that has never worked is replaced at once."""
        self.to_update(caller, name, replace)
        origin, admitted = await self._admit(caller, submission.but(kind="service", name=name))
        old, now, stored = self.to_update(caller, name, replace), self.clock(), encode(origin)
        before, set_id = old and record_of(old), old.id if old else self.jobs.table.next_id()
        version = Version(
            number=before.versions + 1 if before else 1,
            pattern=admitted.pattern.but(id=0, sweep=set_id, origin_key=stored.key),
            options=submission.spec(),
            what=context.what_runs(origin, admitted),
            folder=origin.folder,
            set_at=now,
        )
        allow, submitter = version.serving.allow, submitter_of(caller)
        if not before:
            service = ServiceRecord(current=version, allow=allow, submitter=submitter)
        else:
            version = _with_kept_settings(version, before)
            if before.current.pattern.spec.resources.gpus and not version.pattern.spec.resources.gpus:
                warning = (
                    f"Version {before.current.number} had a GPU, and this one has none. For one, add -t or --gpus."
                )
                version = version.but(pattern=version.pattern.but(warnings=[*version.pattern.warnings, warning]))
            service = before.but(versions=version.number, allow=version.serving.allow, submitter=submitter, refusal="")
            if before.current.ready_at:
                service = service.but(next=version, failure=before.failure if before.failures else None)
            else:
                service = service.but(current=version, failures=0, retry_at=0, failure=None)
        job_set = old or JobSet(id=set_id, kind="service", user=caller.name, name=name, size=1)
        service, replica = self.replicas.with_replica(service, version, max(self.jobs.table.next_id(), set_id), now)
        self.jobs.commit([replica], [job_set := job_set.but(service=service)], lambda: self.jobs.origins.put(stored))
        self.replicas.look_at(set_id)
        return job_set

    def like(self, old: JobSet, submission: Submission) -> Submission:
        """With what a client can't be told of the old one: its masked values, and its shell's variables."""
        service = record_of(old)
        if not submission.origin:
            raise refuse("like", "Only Deque's own clients can read its files anew. Use: deque service up NAME")
        before = self.jobs.origins.get(service.newest.pattern.origin_key)
        spec = with_secrets(submission.spec(), service.newest.options)
        return Submission.parse(spec).but(origin=context.in_shell_of(before, submission.origin))

    async def _admit(self, caller: Caller, submission: Submission) -> tuple[Origin, Admitted]:
        """Twice: as it was typed, to gather its files, and then as replicas that come much later will be."""
        origin, admitted = await self._admit_one(caller, submission)
        origin = context.lasting(origin, admitted, self.clock())
        if submission.work_dir and not submission.origin:  # a bare HTTP request, whose path began at its home
            submission = submission.but(work_dir=origin.folder)
        return await self._admit_one(caller, submission.but(origin=origin))

    async def _admit_one(self, caller: Caller, submission: Submission) -> tuple[Origin, Admitted]:
        if not (found := (await self.submissions.check(caller, submission)).parts.get("")):
            raise refuse("file", "This is a flow's file. A service runs one script, notebook or command.")
        return found

    def to_update(self, caller: Caller, name: str, replace: bool) -> JobSet | None:
        own = {one.name: one for one in self._all() if one.user == caller.name}
        if name in own and not replace:
            raise refuse("name", f'You have a service "{name}" already. Choose another name.')
        if name not in own and (len(own) >= MAX_OF_A_USER or len(self.jobs.active.services) >= MAX_SERVICES):
            raise TooLarge(
                f"A user may have {MAX_OF_A_USER} services, and all together {MAX_SERVICES}. Take some down."
            )
        return own.get(name)

    def change(self, job_set: JobSet, change: ServiceChange) -> JobSet:
        """No replica is started anew for these."""
        return self._save(job_set, record_of(job_set).with_settings(change.given()))

    def add_token(self, job_set: JobSet) -> NewServiceToken:
        service, token_id = record_of(job_set), secrets.token_hex(4)
        if len(service.tokens) >= MAX_TOKENS:
            revoke = f"deque service token {job_set.name} --revoke {service.tokens[0].id}"
            raise TooLarge(f"A service has at most {MAX_TOKENS} tokens. Revoke one: {revoke}")
        token = f"{SERVICE_TOKEN_PREFIX}{token_id}_{secrets.token_hex(24)}"
        stored = StoredToken(id=token_id, created_at=self.clock(), digest=digest_of(token))
        self._save(job_set, service.but(tokens=[*service.tokens, stored]))
        return NewServiceToken(id=token_id, created_at=stored.created_at, token=token)

    def revoke_token(self, job_set: JobSet, token_id: str) -> None:
        service = record_of(job_set)
        left = [token for token in service.tokens if token.id != token_id]
        if left == service.tokens:
            raise NotFound(f'It has no token "{token_id[:8]}". See their ids with: deque service show {job_set.name}')
        self._save(job_set, service.but(tokens=left))

    async def check_rights(self) -> None:
        """A service starts replicas for months, and must not outlast its owner's right to."""
        async for job_set in paced(self._all()):
            before, refusal = record_of(job_set), ""
            try:
                caller = await self.owners.of(job_set.user, before.submitter)
                self.replicas.queues.for_job(caller, before.current.pattern.queue)
                if before.submitter.admin > caller.admin or not caller.groups.issuperset(before.submitter.groups):
                    await self._admit_again(caller, job_set)
            except DequeError as error:
                refusal = error.message
            now = self.jobs.active.sets.get(job_set.id)
            if now and now.service and now.service.submitter is before.submitter and now.service.refusal != refusal:
                self._save(now, now.service.but(refusal=refusal))

    async def _admit_again(self, caller: Caller, job_set: JobSet) -> None:
        """What its owner has lost may be what gave it a secret, a data set or a mount."""
        service = record_of(job_set)
        for version in filter(None, [service.current, service.next]):
            origin = self.jobs.origins.get(version.pattern.origin_key)
            submission = Submission.parse(version.options).but(kind="service", name=job_set.name, origin=origin)
            await self._admit_one(caller, submission.but(work_dir=origin.folder) if submission.work_dir else submission)
        if (
            (now := self.jobs.active.sets.get(job_set.id))
            and now.service
            and now.service.submitter is service.submitter
        ):
            submitter = service.submitter.but(admin=caller.admin, groups=sorted(caller.groups))
            self._save(now, now.service.but(submitter=submitter, refusal=""))


def _with_kept_settings(version: Version, before: ServiceRecord) -> Version:
    """An update that says nothing of who may open it, or of its size, leaves those as they are."""
    old = before.newest.serving.but(allow=before.allow)
    unsaid = ServiceChange.model_fields.keys() - version.serving.model_fields_set
    defaults = Serving()
    kept = {name: getattr(old, name) for name in unsaid if getattr(old, name) != getattr(defaults, name)}
    return version.with_settings(kept)
