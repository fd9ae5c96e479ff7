"""Runs of one flow's file that work in place share its folder. Deque can't see what each writes, so they take turns."""

from dataclasses import dataclass

from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import TooLarge
from jupyter_deque.model.job import Ref, set_id_of
from jupyter_deque.model.job_set import JobSet

MAX_TURNS = 50
"""Each run waits for all before it, since any of those may be cancelled."""


@dataclass
class Turns:
    jobs: JobRepository
    user: str
    file: str

    def ahead(self) -> dict[int, list[Ref]]:
        """Each run that has not ended, with its steps that have not."""
        active, found = self.jobs.active, {}
        for flow_id, refs in self.jobs.set_table.turns(self.user, self.file).items():
            if left := [r for r in refs if (r in active if isinstance(r, int) else set_id_of(r) in active.sets)]:
                found[flow_id] = left
        if len(found) >= MAX_TURNS:
            raise TooLarge(f"At most {MAX_TURNS} runs of one flow can take turns in its folder. Add --snapshot.")
        return found

    def taken_from(self, step: Ref) -> int | None:
        """The run that has had the folder since this step. One that reused the step went on with the same files."""
        runs = self.jobs.set_table.turns(self.user, self.file)
        last = max(runs, default=0)
        return last if last > (step if isinstance(step, int) else set_id_of(step)) and step not in runs[last] else None

    def take(self, flow: JobSet, ahead: list[int]) -> None:
        """Within the write that stores the flow."""
        self.jobs.set_table.put_turn(self.file, flow, ahead)
