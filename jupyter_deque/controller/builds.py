"""Pulls images and builds environments for waiting jobs, which hold nothing meanwhile."""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from jupyter_deque.launch.build import build_launch
from jupyter_deque.machine.job_folder import JobFolder, remove_tree
from jupyter_deque.model.job import Choice, JobRecord
from jupyter_deque.model.recipe import Recipe
from jupyter_deque.scheduler.room import Room
from jupyter_deque.wire.messages import Event
from jupyter_deque.wire.tasks import Order, Place, Report

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

MAX_FOLLOWERS = 20  # of a large sweep, only the first jobs get the build's log
_TROUBLE = re.compile(r"\berror\b|critical|could not|not found|conflict", re.IGNORECASE)


@dataclass
class _Build:
    recipe: Recipe
    order: Order
    said: str = ""
    copied: dict[int, int] = field(default_factory=dict)
    """How much of its log each job has."""


class _Wanted(NamedTuple):
    """A build that jobs wait for."""

    first: JobRecord
    """Under the template that needs it, and with the builds that are ready."""
    node: str
    jobs: list[int]


class Builds:
    """Level-triggered like the rest: what is being built follows from who waits."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.built: set[tuple[str, str]] = set()
        self._under_way: dict[str, _Build] = {}
        self._image_ids: dict[str, str] = {}  # only while jobs need them, so that a later job checks again

    def orders(self) -> list[Order]:
        return [build.order for build in self._under_way.values()]

    def folders(self, choice: Choice) -> list[str]:
        """The keys of the choice's recipes, as far as they are ready."""
        return self._progress(choice)[0]

    def _progress(self, choice: Choice) -> tuple[list[str], str | None]:
        """The keys that are ready, and the next one."""
        ready, after = list[str](), ""
        for recipe in choice.recipes:
            key = recipe.key("" if recipe.kind == "conda" else after)  # conda's is the same under any image
            if key in self._under_way:
                return ready, key
            if not (key in self._image_ids if recipe.kind == "image" else self._core.loop.backend.has_built(key)):
                return ready, key
            ready.append(key)
            after += key + self._image_ids.get(key, "")  # a tag that has moved gets new builds
        return ready, None

    def why_waiting(self, job: JobRecord, *, in_full: bool) -> str | None:
        if any(not c.build or any(key == c.build for _, key in self.built) for c in job.choices):
            return None
        build = self._under_way.get(self._progress(job.choice)[1] or "")
        if build is None:
            return "Waits its turn to have its environment built."
        doing = "Getting its image" if build.recipe.kind == "image" else "Building its environment"
        last_line = build.said.strip().rpartition("\n")[2].removeprefix("[deque] ")[:150]
        return f"{doing}: {last_line}" if in_full and "\n" in build.said.strip() else f"{doing}."

    def advance(self, reports: Mapping[str, Report]) -> None:
        wanted = self._wanted()
        for key, build in list(self._under_way.items()):
            jobs = wanted[key].jobs if key in wanted else []
            if report := reports.get(build.order.key):
                self._pass_on(key, build, jobs)
            if (report and report.result) or not jobs:
                del self._under_way[key]
                self._end(key, build, report, jobs)
                self._core.loop.wake()  # the next step waits until this order has been withdrawn
        if self._orders_withdrawn(reports):
            self._start(wanted)

    def _orders_withdrawn(self, reports: Mapping[str, Report]) -> bool:
        """Whether the backend has let go of every build that has ended here."""
        return all(r.place.name in self._under_way for r in reports.values() if r.place.kind == "builds")

    def _waiting(self) -> Iterator[tuple[JobRecord, str, list[int]]]:
        """For each shape and template with recipes: its first job under that template, a node, and all its jobs."""
        core = self._core
        for shape, line in core.ledger.waiting.items():
            for index, need in enumerate(shape.needs):
                nodes = (node for node in core.loop.nodes if Room(node, ideal=True).fits(need))
                if need.build and (node := next(nodes, None)):
                    job = core.ledger.active[line[0].job]
                    yield job.but(template=job.choices[index].template), node.name, [waiting.job for waiting in line]

    def _wanted(self) -> dict[str, _Wanted]:
        wanted: dict[str, _Wanted] = {}
        built, needed = set(), set()
        for job, node, jobs in self._waiting():
            ready, key = self._progress(job.choice)
            needed.update(ready)
            if key is None:
                built.add((node, str(job.choice.build)))
            else:
                wanted.setdefault(key, _Wanted(job.but(builds=ready), node, [])).jobs.extend(jobs)
        self.built = built
        self._image_ids = {key: image_id for key, image_id in self._image_ids.items() if key in needed}
        return wanted

    def _start(self, wanted: dict[str, _Wanted]) -> None:
        core = self._core
        for key, (job, node, _) in sorted(wanted.items(), key=lambda item: item[1].first.id):
            recipe = job.choice.recipes[len(job.builds)]
            busy = sum(build.recipe.kind != "image" for build in self._under_way.values())
            if key not in self._under_way and (recipe.kind == "image" or busy < core.settings.builds_at_once):
                place = Place("builds", key)
                launch = build_launch(core.loop.setting(job, node, place, 1), os.environ)
                order = Order(place=place, node=node, time_limit_s=core.settings.build_time_limit, launch=launch)
                self._under_way[key] = _Build(recipe, order)

    def _folder(self, key: str) -> JobFolder:
        return JobFolder(self._core.home.path, self._core.store.id, Place("builds", key))

    def _pass_on(self, key: str, build: _Build, jobs: list[int]) -> None:
        folder = self._folder(key)
        size = folder.log_size()
        for job_id in jobs[:MAX_FOLLOWERS]:
            start = max(build.copied.get(job_id, 0), size - 2**20)
            if start < size:
                self._core.folder(job_id).append_to_log(folder.read_log(start, size - start))
                self._core.events.publish(Event(kind="progress", time=time.time(), job=job_id))
            build.copied[job_id] = size
        build.said = folder.read_log(max(size - 8000, 0), 8000).decode(errors="replace").replace("\r", "\n")

    def _end(self, key: str, build: _Build, report: Report | None, jobs: list[int]) -> None:
        result = report and report.result
        if not report or not result or result.cause in ("stopped", "lost"):
            return  # it was interrupted, and starts again if someone still waits
        if (result.cause, result.exit_code) == ("exited", 0):
            if build.recipe.kind == "image":
                self._image_ids[key] = report.image_id
            return
        if result.cause == "timed_out":
            reason = "Getting its image or environment took too long. An admin can raise `build_time_limit`."
        else:
            reason = (
                report.failure or result.message or f"Its environment could not be built. {_solvers_words(build.said)}"
            )
        active = self._core.ledger.active
        failed = [active[job_id] for job_id in set(jobs) if job_id in active]
        self._core.ledger.commit([job.to("failed", reason=reason, ended_at=time.time()) for job in failed])

    async def prune(self, unused_s: float) -> None:
        """Removes the builds that no job has used for that long."""
        active = self._core.ledger.active.values()
        kept = {*self._under_way, *(key for job in active for key in job.builds)}
        for path in (self._core.home.path / "builds").glob("*"):
            ready = self._folder(path.name).ready
            if path.name not in kept and (ready if ready.exists() else path).stat().st_mtime < time.time() - unused_s:
                await asyncio.to_thread(remove_tree, path.rename(path.with_suffix(".removed")))


def _solvers_words(log: str) -> str:
    lines = [" ".join(line.split()) for line in log.splitlines() if line.strip()][-15:]
    start = next((index for index, line in enumerate(lines) if _TROUBLE.search(line)), max(len(lines) - 3, 0))
    return re.sub(r"\(from versions: [^)]{80,}\)", "(from the versions in its log)", " ".join(lines[start:]))[:900]
