"""A job on its way in."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.datasets import Datasets
from jupyter_deque.controller.catalog.environments import Environments
from jupyter_deque.controller.catalog.queues import Queues
from jupyter_deque.controller.catalog.secrets import Secrets
from jupyter_deque.controller.catalog.snapshots import Snapshots
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.jobs.user_paths import UserPaths
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.named import NamedRepository
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import FilesNeeded
from jupyter_deque.model.flow import Versions
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.spark import SparkCluster
from jupyter_deque.model.spec import Spec, masked
from jupyter_deque.node.accounts import Account
from jupyter_deque.scheduler.snapshot import Need
from jupyter_deque.transport.background import in_thread, start

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Known:
    """What admission reads."""

    settings: Controller
    jobs: JobRepository
    queues: Queues
    templates: Templates
    environments: Environments
    secrets: Secrets
    snapshots: Snapshots
    datasets: Datasets
    nodes: Nodes
    probes: Probes
    spark_clusters: NamedRepository[SparkCluster]


class NotReady(Exception):
    """Admission never waits. It starts over once these have ended, or have had their time."""

    def __init__(self, tasks: Collection[asyncio.Task[Any]], patience_s: float | None = None) -> None:
        self.tasks, self.patience_s = tasks, patience_s


async def until_ready(attempt: Callable[[], T]) -> T:
    began_at = time.monotonic()
    while True:
        try:
            return attempt()
        except NotReady as waiting:
            left_s = waiting.patience_s and max(began_at + waiting.patience_s - time.monotonic(), 0)
            await asyncio.wait(waiting.tasks, timeout=left_s)


@dataclass
class Aside:
    """Work that is done off the event loop, and kept from one pass over a submission to the next."""

    paths: UserPaths
    user: str
    probed: set[tuple[str, int]] = field(default_factory=set)
    _tasks: dict[object, asyncio.Task[Any]] = field(default_factory=dict)

    def look_at(self, path: str, function: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
        """What the call, which touches `path`, gives or raises."""
        work = partial(function, *args, **keywords)
        return self._result(repr((function, args, keywords)), lambda: self.paths.look(self.user, path, work))

    def compute(self, key: object, function: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
        """For a call that may take long. The key stands for its arguments."""
        return self._result((function, key), lambda: in_thread(partial(function, *args, **keywords)))

    def _result(self, key: object, begin: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if key not in self._tasks:
            self._tasks[key] = start(begin())
            raise NotReady([self._tasks[key]])
        result: T = self._tasks[key].result()
        return result


@dataclass
class Draft:
    known: Known
    caller: Caller
    origin: Origin
    aside: Aside
    is_preview: bool = False
    sets_time_limit: bool = True
    may_be_in_cluster: bool = False
    account: Account | None = None
    """The caller's, if the job can only run on the controller's host, whose files then settle things at once."""
    warnings: list[str] = field(default_factory=list)
    versions: Versions = field(default_factory=Versions)
    """A flow's steps share one."""

    @property
    def mount_roots(self) -> list[str] | None:
        return None if self.caller.admin else list(self.known.settings.mount_roots)

    def need(self, spec: Spec) -> Need:
        return Need.of(spec)._replace(user=self.caller.name)

    def warn(self, *sentences: str) -> None:
        self.warnings += [sentence for sentence in dict.fromkeys(sentences) if sentence not in self.warnings]


def files_needed(spec: Json, what: str) -> FilesNeeded:
    """The controller opens none of a user's files. Deque's clients answer this by reading them and asking again."""
    message = f"The request lacks {what}. Submit it with the deque command or the Python client."
    return FilesNeeded(message, spec=masked(spec))
