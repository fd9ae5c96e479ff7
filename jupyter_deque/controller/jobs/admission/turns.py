"""Runs of one flow's file share its folder. Deque can't see what each writes there, so they take turns.

A snapshot takes files from the folder and writes none, so such runs wait only for those that work in place.
"""

from dataclasses import dataclass

from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import TooLarge
from jupyter_deque.model.flow import Turn
from jupyter_deque.model.job import Ref, id_of

MAX_TURNS = 50
"""Each run waits for all before it, since any of those may be cancelled."""


@dataclass
class Turns:
    jobs: JobRepository
    user: str
    file: str

    def ahead(self, in_place: bool) -> list[Turn]:
        """The runs that a new one waits for, each with its steps that have not ended."""
        found = [turn for turn in self._active() if in_place or turn.in_place]
        if len(found) >= MAX_TURNS:
            raise TooLarge(
                f"At most {MAX_TURNS} runs of one flow can take turns in its folder. Submit it when some have ended. "
                "If all have --snapshot, they need no turns."
            )
        return found

    def taken_from(self, step: Ref) -> int | None:
        """The run that has worked in the folder since this step. One that reused the step went on with its files."""
        last = self._last_in_place()
        return last.flow if last and last.flow > id_of(step) and step not in last.refs else None

    def take(self, turn: Turn) -> None:
        """Within the write that stores the flow."""
        kept = [*self._active(), None if turn.in_place else self._last_in_place()]
        self.jobs.set_table.put_turn(self.user, self.file, turn, {one.flow for one in kept if one})

    def _active(self) -> list[Turn]:
        turns = self.jobs.set_table.turns(self.user, self.file)
        return [turn._replace(refs=left) for turn in turns if (left := list(filter(self.jobs.active.has, turn.refs)))]

    def _last_in_place(self) -> Turn | None:
        return next((turn for turn in reversed(self.jobs.set_table.turns(self.user, self.file)) if turn.in_place), None)
