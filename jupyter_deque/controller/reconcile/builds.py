"""Pulls images and builds environments for waiting jobs, which hold nothing meanwhile."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jupyter_deque.backends.base import Assignment, TaskId
from jupyter_deque.backends.names import KUBERNETES, LOCAL
from jupyter_deque.controller.jobs.staging import staging_for
from jupyter_deque.controller.reconcile.assignments import context_of
from jupyter_deque.controller.reconcile.build_failures import BuildFailures, Failure, without_a_build
from jupyter_deque.controller.store.queue_entry import shape_of
from jupyter_deque.launch.build import build_launch
from jupyter_deque.model.job import Choice, JobRecord
from jupyter_deque.model.node import Node
from jupyter_deque.model.recipe import Recipe
from jupyter_deque.model.text import listing
from jupyter_deque.node.job_folder import JobFolder, read_part, size_of
from jupyter_deque.protocol.api import Event
from jupyter_deque.protocol.tasks import Order, Place, Report
from jupyter_deque.scheduler.capacity import Capacity, gangs_in
from jupyter_deque.scheduler.occupancy import capacities_of
from jupyter_deque.scheduler.snapshot import Need, Shape

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

MAX_FOLLOWERS = 20  # of a large sweep, only the first jobs get the build's log
_TROUBLE = re.compile(r"\berror\b|critical|could not|not found|conflict", re.IGNORECASE)


Site = tuple[str, str]
"""A node, and a build's key."""


@dataclass
class _Build:
    recipe: Recipe
    assignment: Assignment
    log: Path
    said: str = ""
    copied: dict[int, int] = field(default_factory=dict)
    """How much of its log each job has."""


class _Wanted(NamedTuple):
    """A build that jobs wait for."""

    first: JobRecord
    """Under the template that needs it, and with the builds that are ready."""
    jobs: list[int]
    shapes: set[Shape]


class Builds:
    """Level-triggered like the rest: what is being built follows from who waits."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.built: set[Site] = set()
        self._under_way: dict[Site, _Build] = {}
        self._image_ids: dict[Site, str] = {}  # only while jobs need them, so that a later job checks again
        self._failures = BuildFailures()

    def assignments(self) -> list[Assignment]:
        return [build.assignment for build in self._under_way.values()]

    def is_building_on(self, node: str) -> bool:
        return any(name == node for name, _ in self._under_way)

    def folders(self, choice: Choice, node: str) -> list[str]:
        """The keys of the choice's recipes, as far as they are ready there."""
        return self._progress(choice, node)[0]

    def _progress(self, choice: Choice, node: str) -> tuple[list[str], str | None]:
        """The keys that are ready, and the next one."""
        ready, after = list[str](), ""
        backend = self._core.backend(self._core.nodes.backend_of(node))
        for recipe in choice.recipes:
            key = recipe.key("" if recipe.kind == "conda" else after)  # conda's is the same under any image
            is_ready = (node, key) in self._image_ids or backend.has_built(node, key)
            if (node, key) in self._under_way or not is_ready:
                return ready, key
            ready.append(key)
            after += key + self._image_ids.get((node, key), "")  # a tag that has moved gets new builds
        return ready, None

    def why_waiting(self, job: JobRecord, *, in_full: bool) -> str | None:
        building = self._why_building(job, in_full=in_full)
        if not (nodes := self._failures.nodes(shape_of(job))):
            return building
        rest = building or "It waits for another node, or for another of its templates."
        return f"Its environment could not be built on {listing(nodes, 3)}. {rest}"

    def _why_building(self, job: JobRecord, *, in_full: bool) -> str | None:
        if any(not c.build or any(key == c.build for _, key in self.built) for c in job.choices):
            return None
        build = next((build for build in self._under_way.values() if build.recipe in job.choice.recipes), None)
        if build is None:
            return "Waits its turn to have its environment built." if self._under_way else None
        doing = "Getting its image" if build.recipe.kind == "image" else "Building its environment"
        last_line = build.said.strip().rpartition("\n")[2].removeprefix("[deque] ")[:150]
        return f"{doing}: {last_line}" if in_full and "\n" in build.said.strip() else f"{doing}."

    def advance(self, reports: Mapping[TaskId, Report]) -> None:
        self._failures.keep_only(self._core.ledger.waiting)
        wanted, has_ended, followed = self._wanted(), False, set[int]()
        for site, build in list(self._under_way.items()):
            jobs = wanted[site].jobs if site in wanted else []
            if report := reports.get(build.assignment.id):
                self._pass_on(build, [job for job in jobs if job not in followed])  # one node's log is enough
                followed.update(jobs)
            if (report and report.result and not report.collecting) or not jobs:
                del self._under_way[site]
                self._end(site, build, report, wanted[site].shapes if jobs else set())
                has_ended = True
        if self._give_up_where_hopeless() or has_ended:
            self._core.loop.reconsider()  # the next step waits until this order has been withdrawn
        else:
            self._start(wanted)

    def _waiting(self) -> Iterator[tuple[Shape, JobRecord, Need, list[int]]]:
        """For each shape and template with recipes: its first job under that template, and all its jobs."""
        for shape, line in self._core.ledger.waiting.items():
            for index, need in enumerate(shape.needs):
                if need.build:
                    job = self._core.ledger.active[line[0].job]
                    yield shape, job.but(template=job.choices[index].template), need, [waiting.job for waiting in line]

    def _wanted(self) -> dict[Site, _Wanted]:
        """On as many nodes as the jobs could fill: first those with room now, then those that have begun."""
        wanted: dict[Site, _Wanted] = {}
        built, needed, rooms = set[Site](), set[Site](), None
        for shape, job, need, jobs in self._waiting():
            possible = self._core.nodes.able(need)
            if all(self._core.nodes.backend_of(node.name).startswith(KUBERNETES) for node in possible):
                built.update((node.name, str(need.build)) for node in possible)  # a pod builds for itself
                continue
            rooms = rooms or capacities_of(self._core.loop.snapshot())
            able = [
                r
                for r in rooms.values()
                if self._core.visits.welcome(need, r.node) and Capacity(r.node, ideal=True).fits(need)
            ]
            progress = {room.node.name: self._progress(job.choice, room.node.name) for room in able}
            built.update((node, str(need.build)) for node, (_, key) in progress.items() if key is None)
            needed.update((node, key) for node, (ready, _) in progress.items() for key in ready)
            ranks = {
                node: (key is not None, (node, key) not in self._under_way, -len(ready))
                for node, (ready, key) in progress.items()
            }
            # One more for each failure, so that a file that builds nowhere is not tried on one node at a time.
            places = len(jobs) * need.nodes + len(self._failures.nodes(shape))
            for room in sorted(able, key=lambda room: (not room.fits(need), ranks[room.node.name])):
                ready, key = progress[room.node.name]
                if key and (pause_s := self._failures.pause_s(shape, room.node.name, key, time.time())):
                    self._core.loop.wake(pause_s)
                    continue
                if key and (places > 0 or (room.node.name, key) in self._under_way):
                    entry = wanted.setdefault((room.node.name, key), _Wanted(job.but(builds=ready), [], set()))
                    entry.jobs.extend(jobs)
                    entry.shapes.add(shape)
                places -= max(room.copies(need), 1) if need.nodes == 1 else 1
            needed.update(site for site in self._image_ids if site[0] not in rooms)  # its node may be back in a moment
        self.built = built
        self._image_ids = {site: image_id for site, image_id in self._image_ids.items() if site in needed}
        return wanted

    def _give_up_where_hopeless(self) -> bool:
        """On the jobs that no node is left for, under any of their templates. Whether there were any."""
        ledger, changed = self._core.ledger, list[JobRecord]()
        for shape in self._failures.shapes():
            line = ledger.waiting[shape]
            choices = ledger.active[line[0].job].choices
            if not any(self._has_hope(shape, choice, need) for choice, need in zip(choices, shape.needs, strict=True)):
                reason, backoff_s = self._failures.reason(shape), self._core.settings.retry_backoff
                changed += [without_a_build(ledger.active[one.job], reason, backoff_s, time.time()) for one in line]
        ledger.commit(changed)
        self._failures.keep_only(ledger.waiting)
        return bool(changed)

    def _has_hope(self, shape: Shape, choice: Choice, need: Need) -> bool:
        core = self._core
        if not need.build:
            return not core.nodes.why_never(need)

        def is_left(node: Node) -> bool:
            if not core.nodes.backend_of(node.name):
                return False  # a pool would add it, and then one after another for the same failure
            if core.visits.answer(need.probe or "", node.name) and not core.visits.welcome(need, node):
                return False
            key = self._progress(choice, node.name)[1]
            return key is None or (node.state == "online" and not self._failures.has_failed(shape, node.name, key))

        left = [node for node in core.nodes.able(need) if is_left(node)]
        return any(node.planned for node in left) or gangs_in((Capacity(node, ideal=True) for node in left), need) > 0

    def _start(self, wanted: dict[Site, _Wanted]) -> None:
        for (node, key), (job, *_) in sorted(wanted.items(), key=lambda item: item[1].first.id):
            recipe = job.choice.recipes[len(job.builds)]
            busy = sum(name == node and build.recipe.kind != "image" for (name, _), build in self._under_way.items())
            if (node, key) not in self._under_way and (
                recipe.kind == "image" or busy < self._core.settings.builds_at_once
            ):
                self._under_way[node, key] = self._build(job, recipe, node, Place("builds", key))

    def _build(self, job: JobRecord, recipe: Recipe, node: str, place: Place) -> _Build:
        core = self._core
        binding = core.visits.binding(job.choice, node, job.user).but(builds=job.builds)
        context = context_of(core, job, binding, node, place, 1)
        launch = build_launch(context, os.environ)
        order = Order(place=place, node=node, time_limit_s=core.settings.build_time_limit, launch=launch)
        if binding.backend == LOCAL:
            log = JobFolder(core.home.path, core.store.id, place).task_log(1, 0)
            return _Build(recipe, Assignment(order=order, backend=LOCAL), log)
        log = core.home.path / "build-logs" / f"{node}-{place.name}-{os.urandom(4).hex()}"
        staging = staging_for(core, job.user, binding, context.layout, log, context if launch.steps else None)
        return _Build(recipe, Assignment(order=order, backend=binding.backend, staging=staging), log)

    def _pass_on(self, build: _Build, jobs: list[int]) -> None:
        size = size_of(build.log)
        for job_id in jobs[:MAX_FOLLOWERS]:
            start = max(build.copied.get(job_id, 0), size - 2**20)
            if start < size:
                self._core.folder(job_id).append_to_log(read_part(build.log, start, size - start))
                self._core.events.publish(Event(kind="progress", time=time.time(), job=job_id))
            build.copied[job_id] = size
        build.said = read_part(build.log, max(size - 8000, 0), 8000).decode(errors="replace").replace("\r", "\n")

    def _end(self, site: Site, build: _Build, report: Report | None, shapes: set[Shape]) -> None:
        if build.assignment.staging:
            build.log.unlink(missing_ok=True)
        result = report and report.result
        if not report or not result or result.cause in ("stopped", "lost"):
            return  # it was interrupted, and starts again if someone still waits
        if (result.cause, result.exit_code) == ("exited", 0):
            if build.recipe.kind == "image":
                self._image_ids[site] = report.image_id
            return
        if result.cause == "timed_out":
            reason = "Getting its image or environment took too long. An admin can raise `build_time_limit`."
        else:
            reason = (
                report.failure or result.message or f"Its environment could not be built. {_solvers_words(build.said)}"
            )
        for shape in shapes:
            self._failures.note(shape, *site, Failure(reason, time.time(), build.assignment.backend == LOCAL))


def _solvers_words(log: str) -> str:
    lines = [" ".join(line.split()) for line in log.splitlines() if line.strip()][-15:]
    start = next((index for index, line in enumerate(lines) if _TROUBLE.search(line)), max(len(lines) - 3, 0))
    return re.sub(r"\(from versions: [^)]{80,}\)", "(from the versions in its log)", " ".join(lines[start:]))[:900]
