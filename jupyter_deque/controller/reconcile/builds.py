"""Pulls images, builds environments and has data fetched for waiting jobs, which hold nothing meanwhile."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jupyter_deque.backends.base import Assignment
from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.jobs.staging import Stagings
from jupyter_deque.controller.pacing import JOBS_PER_WRITE
from jupyter_deque.controller.reconcile.assignments import Assignments
from jupyter_deque.controller.reconcile.build_failures import BuildFailures, Failure, without_a_build
from jupyter_deque.controller.reconcile.fetches import Fetches
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.wakeup import Wakeup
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
from jupyter_deque.scheduler.snapshot import Need, Shape, Snapshot

MAX_FOLLOWERS = 20  # of a large sweep, only the first jobs get the build's log
_TROUBLE = re.compile(r"\berror\b|critical|could not|not found|conflict", re.IGNORECASE)


NodeBuild = tuple[str, str]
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
    """Under the template that needs it."""
    ready: list[str]
    """The builds that it has there already."""
    jobs: list[int]
    """Those that are to get its log."""
    shapes: set[Shape]


@dataclass
class Builds:
    """Level-triggered like the rest: what is being built follows from who waits."""

    settings: Controller
    jobs: JobRepository
    events: Events
    folders: JobFolders
    nodes: Nodes
    probes: Probes
    backends: Backends
    stagings: Stagings
    assignments: Assignments
    fetches: Fetches
    wakeup: Wakeup
    built: set[NodeBuild] = field(default_factory=set)
    _under_way: dict[NodeBuild, _Build] = field(default_factory=dict)
    _image_ids: dict[NodeBuild, str] = field(default_factory=dict)
    """Only while jobs need them, so that a later job checks again."""
    _failures: BuildFailures = field(default_factory=BuildFailures)

    def under_way(self) -> list[Assignment]:
        return [build.assignment for build in self._under_way.values()]

    def busy_nodes(self) -> set[str]:
        return {node for node, _ in self._under_way} | self.fetches.busy_nodes()

    def progress(self, choice: Choice, node: str) -> tuple[list[str], str | None]:
        """The keys of the choice's recipes, as far as they are ready there, and the next one, or its data's."""
        ready, after = list[str](), ""
        backend = self.nodes.reach(node)
        for recipe in choice.recipes:
            key = recipe.key("" if recipe.kind == "conda" else after)  # conda's is the same under any image
            is_ready = (node, key) in self._image_ids or backend.has_built(node, key)
            if (node, key) in self._under_way or not is_ready:
                return ready, key
            ready.append(key)
            after += key + self._image_ids.get((node, key), "")  # a tag that has moved gets new builds
        has_data = not choice.data_key or not backend.cache_of(node) or self.fetches.is_ready((node, choice.data_key))
        return ready, None if has_data else choice.data_key

    def _has_begun(self, where: NodeBuild) -> bool:
        return where in self._under_way or self.fetches.is_under_way(where)

    def why_waiting(self, job: JobRecord, shape: Shape, *, in_full: bool) -> str | None:
        building = self._why_building(job, in_full=in_full)
        if not (nodes := self._failures.nodes(shape)):
            return building
        rest = building or "It waits for another node, or for another of its templates."
        key = job.choice.data_key
        is_of_data = all(self._failures.has_failed(shape, node, key) for node in nodes)
        what = "data could not be fetched" if is_of_data else "environment could not be built"
        return f"Its {what} on {listing(nodes, 3)}. {rest}"

    def _why_building(self, job: JobRecord, *, in_full: bool) -> str | None:
        if any(not c.build or any(key == c.build for _, key in self.built) for c in job.choices):
            return None
        build = next((build for build in self._under_way.values() if build.recipe in job.choice.recipes), None)
        if build is None and (key := job.choice.data_key) and (fetching := self.fetches.why_waiting(key)):
            return fetching
        if build is None and not job.choice.recipes:
            return "Waits its turn to have its data fetched." if self.fetches.busy_nodes() else None
        if build is None:
            return "Waits its turn to have its environment built." if self._under_way else None
        doing = "Getting its image" if build.recipe.kind == "image" else "Building its environment"
        last_line = build.said.strip().rpartition("\n")[2].removeprefix("[deque] ")[:150]
        return f"{doing}: {last_line}" if in_full and "\n" in build.said.strip() else f"{doing}."

    def advance(self, now: float, snapshot: Callable[[], Snapshot]) -> list[float]:
        """Returns when to call again."""
        self._failures.keep_only(self.jobs.active.waiting)
        (wanted, needed), has_ended, followed = self._wanted(now, snapshot), False, set[int]()
        for where, reason in self.fetches.failures(wanted):
            for shape in wanted[where].shapes:
                self._failures.note(shape, *where, Failure(reason, now, self.nodes.reach(where[0]).can.shares_home))
            has_ended = True
        for where, build in list(self._under_way.items()):
            jobs = wanted[where].jobs if where in wanted else []
            backend = self.backends.by_name.get(build.assignment.backend)
            if report := backend.reports().get(build.assignment.id) if backend else None:
                self._pass_on(build, [job for job in jobs if job not in followed])  # one node's log is enough
                followed.update(jobs)
            if (report and report.result and not report.collecting) or not jobs:
                del self._under_way[where]
                self._end(where, build, report, wanted[where].shapes if jobs else set(), now)
                has_ended = True
        if self._give_up_where_hopeless(now) or has_ended:
            self.wakeup.replan()
            return [now]  # the next step waits until this order has been withdrawn
        self._start(wanted, needed)
        return []

    def _waiting(self) -> Iterator[tuple[Shape, JobRecord, Need]]:
        """For each shape and template with recipes, its first job under that template."""
        for shape, line in self.jobs.active.waiting.items():
            for index, need in enumerate(shape.needs):
                if need.build:
                    job = self.jobs.get(line[0].job)
                    yield shape, job.but(template=job.choices[index].template), need

    def _wanted(self, now: float, snapshot: Callable[[], Snapshot]) -> tuple[dict[NodeBuild, _Wanted], set[NodeBuild]]:
        """On as many nodes as the jobs could fill: first those that are free now, then those that have begun.

        With that comes what is ready, and still needed.
        """
        wanted: dict[NodeBuild, _Wanted] = {}
        built, needed, capacities = set[NodeBuild](), set[NodeBuild](), None
        for shape, job, need in self._waiting():
            possible, line = self.nodes.able(need), self.jobs.active.waiting[shape]
            backends = {self.nodes.backend_of(node.name) for node in possible}
            mounts_data = job.choice.data_key and any(backend and backend.can.mounts_data for backend in backends)
            if not mounts_data and all(backend and backend.can.task_is_container for backend in backends):
                # Each task builds for itself.
                built.update((node.name, str(need.build)) for node in possible)
                continue
            capacities = capacities or capacities_of(snapshot())
            able = {
                name: free
                for name, free in capacities.items()
                if self.probes.is_eligible(need, free.node) and Capacity(free.node, ideal=True).fits(need)
            }
            progress = {node: self.progress(job.choice, node) for node in able}
            built.update((node, str(need.build)) for node, (_, key) in progress.items() if key is None)
            needed.update((node, key) for node, (ready, _) in progress.items() for key in ready)
            data = job.choice.data_key or ""
            needed.update((node, data) for node in able if self.fetches.is_ready((node, data)))
            ranks = {
                node: (
                    not able[node].fits(need),
                    key is not None,
                    not self._has_begun((node, key or "")),
                    -len(ready),
                    not self.fetches.is_likely_there((node, data)),
                )
                for node, (ready, key) in progress.items()
            }
            # One more for each failure, so that a file that builds nowhere is not tried on one node at a time.
            places = len(line) * need.nodes + len(self._failures.nodes(shape))
            for node in sorted(able, key=ranks.__getitem__):
                ready, key = progress[node]
                if key and (pause_s := self._failures.pause_s(shape, node, key, now)):
                    self.wakeup.wake(pause_s)
                    continue
                if key and (places > 0 or self._has_begun((node, key))):
                    entry = wanted.setdefault((node, key), _Wanted(job, ready, [], set()))
                    entry.jobs.extend(waiting.job for waiting in line[:MAX_FOLLOWERS])
                    entry.shapes.add(shape)
                if not self.fetches.lacks_room((node, data)):
                    places -= max(able[node].copies(need), 1) if need.nodes == 1 else 1
            needed.update(where for where in self._image_ids if where[0] not in capacities)  # it may soon be back
        if built != self.built:
            self.built = built
            self.wakeup.replan()
        self._image_ids = {where: image_id for where, image_id in self._image_ids.items() if where in needed}
        return wanted, needed

    def _give_up_where_hopeless(self, now: float) -> bool:
        """On some of the jobs that no node is left for, under any of their templates. Whether there were any."""
        active = self.jobs.active
        for shape in self._failures.shapes():
            line = active.waiting[shape]
            choices = self.jobs.get(line[0].job).choices
            if not any(self._has_hope(shape, choice, need) for choice, need in zip(choices, shape.needs, strict=True)):
                refs = list(islice(active.refs(waiting.job for waiting in line), JOBS_PER_WRITE))
                reason, backoff_s = self._failures.reason(shape), self.settings.retry_backoff
                self.jobs.change(refs, partial(without_a_build, reason=reason, backoff_s=backoff_s, now=now))
                self._failures.keep_only(active.waiting)
                return True
        return False

    def _has_hope(self, shape: Shape, choice: Choice, need: Need) -> bool:
        if not need.build:
            return not self.nodes.why_never(need)

        def is_left(node: Node) -> bool:
            if not self.nodes.backend_of(node.name):
                return False  # a pool would add it, and then one after another for the same failure
            if self.probes.result(need.probe, node.name) and not self.probes.is_eligible(need, node):
                return False
            key = self.progress(choice, node.name)[1]
            return key is None or (node.state == "online" and not self._failures.has_failed(shape, node.name, key))

        left = [node for node in self.nodes.able(need) if is_left(node)]
        return any(node.planned for node in left) or gangs_in((Capacity(node, ideal=True) for node in left), need) > 0

    def _start(self, wanted: dict[NodeBuild, _Wanted], needed: set[NodeBuild]) -> None:
        in_order = sorted(wanted.items(), key=lambda item: item[1].first.id)
        data = {where: one.first.choice for where, one in in_order if where[1] == one.first.choice.data_key}
        self.fetches.sync(data, needed)
        for (node, key), (job, ready, *_) in (item for item in in_order if item[0] not in data):
            kind = job.choice.recipes[len(ready)].kind
            busy = sum(name == node and build.recipe.kind != "image" for (name, _), build in self._under_way.items())
            if (node, key) not in self._under_way and (kind == "image" or busy < self.settings.builds_at_once):
                self._under_way[node, key] = self._build(job, ready, node, Place("builds", key))

    def _build(self, job: JobRecord, ready: list[str], node: str, place: Place) -> _Build:
        binding, folders = self.probes.binding(job.choice, node, ready), self.folders
        context = self.assignments.context(job, binding, node, place, 1)
        launch, staging = build_launch(context, os.environ), None
        if binding.can.shares_home:
            log = JobFolder(folders.home, folders.store_id, place).task_log(1, 0)
        else:
            log = folders.home / "build-logs" / f"{node}-{place.name}-{os.urandom(4).hex()}"
            staging = self.stagings.for_code(job.user, binding, context.layout, log, context if launch.steps else None)
        order = Order(place=place, node=node, time_limit_s=self.settings.build_time_limit, launch=launch)
        return _Build(
            job.choice.recipes[len(ready)], Assignment(order=order, backend=binding.backend, staging=staging), log
        )

    def _pass_on(self, build: _Build, jobs: list[int]) -> None:
        size = size_of(build.log)
        for job_id in filter(self.jobs.active.is_made, jobs[:MAX_FOLLOWERS]):  # the others have no folder
            start = max(build.copied.get(job_id, 0), size - 2**20)
            if start < size:
                self.folders.of(job_id).append_to_log(read_part(build.log, start, size - start))
                self.events.publish(Event(kind="progress", time=time.time(), job=job_id))
            build.copied[job_id] = size
        build.said = read_part(build.log, max(size - 8000, 0), 8000).decode(errors="replace").replace("\r", "\n")

    def _end(self, where: NodeBuild, build: _Build, report: Report | None, shapes: set[Shape], now: float) -> None:
        if build.assignment.staging:
            build.log.unlink(missing_ok=True)
        result = report and report.result
        if not report or not result or result.cause in ("stopped", "lost"):
            return  # it was interrupted, and starts again if someone still waits
        if (result.cause, result.exit_code) == ("exited", 0):
            if build.recipe.kind == "image":
                self._image_ids[where] = report.image_id
            return
        if result.cause == "timed_out":
            reason = "Getting its image or environment took too long. An admin can raise `build_time_limit`."
        else:
            reason = (
                report.failure or result.message or f"Its environment could not be built. {_solvers_words(build.said)}"
            )
        for shape in shapes:
            self._failures.note(shape, *where, Failure(reason, now, build.assignment.staging is None))


def _solvers_words(log: str) -> str:
    lines = [" ".join(line.split()) for line in log.splitlines() if line.strip()][-15:]
    start = next((index for index, line in enumerate(lines) if _TROUBLE.search(line)), max(len(lines) - 3, 0))
    return re.sub(r"\(from versions: [^)]{80,}\)", "(from the versions in its log)", " ".join(lines[start:]))[:900]
