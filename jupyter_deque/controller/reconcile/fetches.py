"""Brings data sets to nodes for waiting jobs, which hold nothing meanwhile. `Builds` says where they are wanted."""

import asyncio
import random
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from jupyter_deque.backends.data_delivery import DataDelivery
from jupyter_deque.backends.folders import Calls, Folder, with_calls
from jupyter_deque.content.disk import why
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.jobs.staging import Stagings
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.job import Choice
from jupyter_deque.model.units import rough_size
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.transport.background import spawn

AT_ONCE_ON_A_NODE = 8
RETRY_S = 0.5
LOOK_FOR_ROOM_EVERY_S = 2.0
MOST_REMEMBERED = 10_000

Where = tuple[str, str]
"""A node, and the key of a job's data."""


@dataclass
class _Fetch:
    delivery: DataDelivery
    task: asyncio.Task[None] = field(init=False)
    lacks_room: bool = False
    is_asking: bool = True
    """False between two looks for room, when it has no claim on the cache."""
    is_done: bool = False
    failure: str = ""


@dataclass
class Fetches:
    """A version counts as there only while jobs wait for it. A later job asks the node again, and so does a restart."""

    settings: Controller
    jobs: JobRepository
    nodes: Nodes
    probes: Probes
    stagings: Stagings
    wakeup: Wakeup
    _all: dict[Where, _Fetch] = field(default_factory=dict)
    _had: dict[Where, None] = field(default_factory=dict)

    def is_ready(self, where: Where) -> bool:
        return where in self._all and self._all[where].is_done

    def is_under_way(self, where: Where) -> bool:
        return where in self._all and not self._all[where].is_done

    def is_likely_there(self, where: Where) -> bool:
        return where in self._had

    def lacks_room(self, where: Where) -> bool:
        return self.is_under_way(where) and self._all[where].lacks_room

    def busy_nodes(self) -> set[str]:
        return {node for (node, _), fetch in self._all.items() if not fetch.is_done}

    def why_waiting(self, key: str) -> str | None:
        fetches = [(node, fetch) for (node, other), fetch in self._all.items() if other == key and not fetch.is_done]
        if not fetches:
            return None
        node, fetch = min(fetches, key=lambda pair: pair[1].lacks_room)
        if fetch.lacks_room:
            return f"Waits for room for its data on {node}, whose cache is full of what other jobs use."
        sent, total = fetch.delivery.sent_bytes, fetch.delivery.to_send_bytes
        return f"Fetching its data to {node}" + (f": {rough_size(sent)} of {rough_size(total)}." if total else ".")

    def failures(self) -> Iterator[tuple[Where, str]]:
        """Each is told once."""
        for where in [where for where, fetch in self._all.items() if fetch.failure]:
            yield where, self._all.pop(where).failure

    def sync(self, wanted: Mapping[Where, Choice], still_needed: Collection[Where]) -> None:
        """`wanted` has the most urgent first."""
        for where in [where for where in self._all if where not in wanted and where not in still_needed]:
            self._all.pop(where).task.cancel()
        busy = Counter(node for (node, _), fetch in self._all.items() if not fetch.is_done and not fetch.lacks_room)
        for (node, key), choice in wanted.items():
            if (node, key) not in self._all and busy[node] < AT_ONCE_ON_A_NODE:
                busy[node] += 1
                backend, account = self.nodes.reach(node), self.probes.binding(choice, node, []).account
                there = Folder(partial(backend.open_file_server, (node, "")), account, JobFiles(""))
                fetch = self._all[node, key] = _Fetch(self.stagings.for_data(choice, backend.paths(node).datasets))
                fetch.task = spawn(self._run((node, key), fetch, there))

    async def _in_use(self, node: str) -> set[str]:
        active = self.jobs.active
        placed = (self.jobs.get(job_id).choice for job_id, _ in active.on_node.get(node, ()))
        awaited = (fetch for (name, _), fetch in self._all.items() if name == node and fetch.is_asking)
        folders = {version.folder for fetch in awaited for version in fetch.delivery.versions}
        return folders | {pin.cached_as for choice in placed for pin in choice.copied_data}

    async def _run(self, where: Where, fetch: _Fetch, there: Folder) -> None:
        loop, node = asyncio.get_running_loop(), where[0]

        def in_use() -> set[str]:
            return asyncio.run_coroutine_threadsafe(self._in_use(node), loop).result()

        def bring(calls: Calls) -> bool:
            fetch.lacks_room = not fetch.delivery.make_room(calls, there, self.settings.dataset_cache, in_use)
            if not fetch.lacks_room:
                fetch.delivery.run(calls, there)
            return not fetch.lacks_room

        while not fetch.is_done and not fetch.failure:
            try:
                lacked_room, fetch.is_asking = fetch.lacks_room, True
                fetch.is_asking = fetch.is_done = await with_calls(bring)
                if fetch.lacks_room:
                    if not lacked_room:
                        self.wakeup.wake()  # another node may have some
                    await asyncio.sleep(LOOK_FOR_ROOM_EVERY_S * random.uniform(0.5, 1))  # so that two take turns
            except ConnectionError:
                await asyncio.sleep(RETRY_S)
            except (OSError, DequeError, ValueError, KeyError) as error:
                fetch.failure = f"Its data sets could not be fetched: {why(error)}."
        if fetch.is_done:
            self._had[where] = self._had.pop(where, None)
            if len(self._had) > MOST_REMEMBERED:
                del self._had[next(iter(self._had))]
        self.wakeup.wake()
