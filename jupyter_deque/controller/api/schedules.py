"""Routes for schedules. A name is one's own, and an admin names another's as OWNER/NAME."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.schedules.schedules import Schedules
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.base import Name
from jupyter_deque.model.origin import Submission
from jupyter_deque.model.schedule import Run, Schedule, ScheduleRecord, Timing


class NewSchedule(Timing):
    name: Name
    replace: bool = True
    """False refuses a name that is taken."""
    like: Name | None = None
    """One of yours, whose shell's Python and variables it keeps, and any value that is masked in the body."""


@dataclass
class ScheduleRoutes:
    schedules: Schedules
    wakeup: Wakeup

    def _named(self, call: Call) -> ScheduleRecord:
        return self.schedules.get(call.caller, call.path["name"])

    @route("GET", "schedules")
    async def list_schedules(self, call: Call) -> list[Schedule]:
        """List your schedules, or for an admin all."""
        found = sorted(self.schedules.visible_to(call.caller).values(), key=lambda one: (one.user, one.name))
        return [await self.schedules.shown(one, in_full=False) async for one in paced(found)]

    @route("POST", "schedules")
    async def set_schedule(self, call: Call, query: NewSchedule, body: Submission) -> Schedule:
        """Create a schedule, or replace what yours of that name submits. The body is that of `POST jobs`."""
        if query.like:
            body = self.schedules.like(self.schedules.get_own(call.caller, query.like), body)
        schedule, warnings = await self.schedules.set(call.caller, query.name, query, body, replace=query.replace)
        return (await self.schedules.shown(schedule)).but(warnings=warnings)

    @route("GET", "schedules/{name}")
    async def show_schedule(self, call: Call) -> Schedule:
        """Show a schedule, with its next five runs and its last 100."""
        return await self.schedules.shown(self._named(call))

    @route("PUT", "schedules/{name}")
    async def retime_schedule(self, call: Call, body: Timing) -> Schedule:
        """Change when it runs, and keep what it submits."""
        return await self.schedules.shown(
            self.schedules.retime(self.schedules.get_own(call.caller, call.path["name"]), body)
        )

    @route("POST", "schedules/{name}/pause")
    async def pause_schedule(self, call: Call) -> Schedule:
        """Submit no more runs. Those that are active go on."""
        return await self.schedules.shown(self.schedules.pause(self._named(call), True))

    @route("POST", "schedules/{name}/resume")
    async def resume_schedule(self, call: Call) -> Schedule:
        """Go on from its next instant. Those that passed meanwhile are not made up."""
        return await self.schedules.shown(self.schedules.pause(self._named(call), False))

    @route("POST", "schedules/{name}/run", status=201)
    async def run_schedule(self, call: Call) -> Run:
        """Submit a run now. Its next instant stays as it is."""
        run = await self.schedules.run(self.schedules.get_own(call.caller, call.path["name"]))
        await self.wakeup.next_tick()
        return run

    @route("DELETE", "schedules/{name}", status=204)
    async def delete_schedule(self, call: Call) -> None:
        """Delete a schedule. Its runs stay, and those that are active go on."""
        self.schedules.runner.save(self._named(call).id, None)
