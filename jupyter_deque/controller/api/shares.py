"""Routes for letting others read a job or a job set."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.jobs.outputs import writes_into_project
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.shares import Subject
from jupyter_deque.model.access import Access
from jupyter_deque.model.base import Model
from jupyter_deque.model.errors import Conflict, NotFound
from jupyter_deque.model.share import Share, ShareChange, names_of
from jupyter_deque.model.text import listing


class SharePage(Model):
    limit: Annotated[int, Field(ge=1, le=1000)] = 1000
    before: Annotated[int, Field(ge=0, lt=2**63)] = 2**63 - 1
    """Only those with a lower id."""


@dataclass
class ShareRoutes:
    jobs: JobRepository
    directory: Directory

    @route("GET", "shares")
    async def list_shares(self, call: Call, query: SharePage) -> list[Share]:
        """List what you have shared and what is shared with you, newest first."""
        caller, found = call.caller, []
        names = names_of(caller.name, caller.groups)
        async for subject in paced(self.jobs.shares.involving(caller.name, names, query.before, query.limit)):
            if share := self._find(subject):
                own_names = [name for name in share.readers if name in names]
                found.append(share if caller.may_manage(share.user) else share.but(readers=own_names, set_readers=[]))
        return found

    @route("GET", "jobs/{id}/share")
    def show_job_share(self, call: Call) -> Share:
        """Show who else can read a job."""
        return self._get(Subject(call.own_job(self.jobs).id))

    @route("POST", "jobs/{id}/share")
    async def share_job(self, call: Call, body: ShareChange) -> Share:
        """Let users or groups read a job's log, metrics, record and outputs, or take that back."""
        return await self._change(Subject(call.own_job(self.jobs).id), body)

    @route("GET", "sweeps/{id}/share")
    def show_sweep_share(self, call: Call) -> Share:
        """Show who else can read all of a sweep's jobs."""
        return self._get(Subject(call.own_set(self.jobs).id, is_set=True))

    @route("POST", "sweeps/{id}/share")
    async def share_sweep(self, call: Call, body: ShareChange) -> Share:
        """The same as for a job, for all of a sweep's, and those that it has yet to make."""
        return await self._change(Subject(call.own_set(self.jobs).id, is_set=True), body)

    @route("GET", "flows/{id}/share")
    def show_flow_share(self, call: Call) -> Share:
        """Show who else can read all of a flow's steps."""
        return self._get(Subject(call.own_flow(self.jobs).id, is_set=True))

    @route("POST", "flows/{id}/share")
    async def share_flow(self, call: Call, body: ShareChange) -> Share:
        """The same as for a job, for all of a flow's steps, with those that it reused."""
        return await self._change(Subject(call.own_flow(self.jobs).id, is_set=True), body)

    def _find(self, subject: Subject) -> Share | None:
        readers = self.jobs.shares.readers
        if subject.is_set:
            if flow := self.jobs.find_flow(subject.id):
                return Share(id=f"f{flow.id}", name=flow.name, user=flow.user, readers=readers(subject))
            if not (found := self.jobs.find_set(subject.id)):
                return None
            ref = f"s{found.id}"
            of_flows = self.jobs.shares.readers_of_flows(ref)
            return Share(id=ref, name=found.name, user=found.user, readers=readers(subject), set_readers=of_flows)
        if not (job := self.jobs.find(subject.id)):
            return None
        of_set = sorted({*self.jobs.shares.readers_of_sets(job)})
        return Share(id=str(job.id), name=job.name, user=job.user, readers=readers(subject), set_readers=of_set)

    def _get(self, subject: Subject) -> Share:
        if not (share := self._find(subject)):
            raise NotFound("It has been deleted.")
        return share

    def _still_shared(self, subject: Subject, names: list[str]) -> str:
        job = None if subject.is_set else self.jobs.find(subject.id)
        sweep = job.sweep if job else subject.id
        wholes = {f"s{sweep}": sweep} if job and sweep else {}
        wholes |= {f"f{one}": one for one in self.jobs.set_table.flows_with(f"s{sweep}" if sweep else subject.id)}
        ref = next(ref for ref, one in wholes.items() if {*names} & {*self.jobs.shares.readers(Subject(one, True))})
        noun = "sweep" if ref.startswith("s") else "flow"
        return f"Its {noun} is still shared with {listing(names)}. To end that: deque share {ref} --revoke"

    async def _change(self, subject: Subject, change: ShareChange) -> Share:
        warnings = await self.directory.unknown_people(Access.of(change.add)) if change.add else []
        share = self._get(subject)
        if unknown := sorted({*change.remove} - {*share.readers, *share.set_readers}):
            has = f"Its readers are: {listing(share.readers)}." if share.readers else "It has no readers to remove."
            raise Conflict(f"{share.id} is not shared with {listing(unknown)}, so nothing was changed. {has}")
        removed = {*share.readers, *share.set_readers} if change.remove_all else {*change.remove}
        readers = ({*share.readers} - removed) | ({*change.add} - {share.user})
        self.jobs.shares.put(subject, share.user, readers)
        job = self.jobs.find(subject.id)
        if still := sorted(removed.intersection(share.set_readers)):
            warnings.append(self._still_shared(subject, still))
        if job and change.add and writes_into_project(job):
            warnings.append(f"They get none of its outputs, since {job.spec.output} holds your project too.")
        elif job and change.add and (folder := job.choice.output_pattern):
            warnings.append(f"Of {folder}, they get only the files that Deque can tell this job made.")
        return self._get(subject).but(warnings=warnings)
