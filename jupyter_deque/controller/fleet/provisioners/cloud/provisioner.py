"""Machines that are rented by the hour. docs/clouds.md says why none is left behind."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from jupyter_deque.controller.fleet.provisioners.base import Machine, Provisioner, ProvisionerError
from jupyter_deque.controller.fleet.provisioners.cloud.api import (
    CloudApi,
    Instance,
    NoCapacity,
    Order,
    Throttled,
    Unanswered,
    ask,
)
from jupyter_deque.controller.fleet.provisioners.cloud.guests import Guests
from jupyter_deque.model.cloud import INSTANCE_TYPE_LABEL
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import NodeShape, Pool

SETTLE_S = 300
"""How long a machine may be missing from the list after it was asked for. One that comes later still is a stray."""
RETRY_PAUSES_S = (0, 1, 4, 15)
log = logging.getLogger(__name__)


@dataclass
class Cloud(Provisioner):
    pool: Pool
    api: CloudApi
    guests: Guests
    is_recorded: Callable[[str], bool]
    """Whether the pool has such a node now. One is recorded before its launch, so a machine without is nobody's."""
    clock: Callable[[], float]
    _settled_at: dict[str, float] = field(default_factory=dict)
    """When each node that is missing from the list counts as gone."""
    _stray_trouble: str = ""
    ends_strays = True

    async def shapes(self) -> Sequence[NodeShape]:
        shapes = await ask(self.api.shapes)
        return sorted(shapes, key=lambda shape: (shape.gpus, shape.gpu_memory or 0, shape.cpus, shape.memory))

    async def check(self) -> None:
        await ask(self.api.instances)
        await self.guests.check()

    def trouble(self) -> str:
        return f"{self._stray_trouble} {self.guests.trouble()}".strip()

    async def launch(self, record: NodeRecord, token: str) -> None:
        name, instance_type = record.name, (record.settings.labels or {})[INSTANCE_TYPE_LABEL]
        try:
            text, ground = await self.guests.start_up_text(record, token), await ask(self.api.prepare, instance_type)
        except DequeError:
            self._settled_at[name] = 0
            raise
        said = "It is not offered there."
        for zone in ground.zones:
            try:
                return await self._place(Order(name, instance_type, zone, text, ground.image))
            except NoCapacity as error:
                said = error.message
            except ProvisionerError:
                self._settled_at[name] = 0
                raise
        self._settled_at[name] = 0
        raise NoCapacity(f"No zone of {self.pool.region} has a {instance_type} free. {said}")

    async def _place(self, order: Order) -> None:
        """Raises only if nothing was made. A request that got no answer may yet arrive, whatever a later one is told.

        Such a launch is tried nowhere else. The list settles it."""
        is_in_doubt = False
        for number, pause_s in enumerate(RETRY_PAUSES_S, 1):
            await asyncio.sleep(pause_s)
            try:
                return await ask(self.api.launch, order)
            except Unanswered as error:
                is_in_doubt = True
                log.warning("Pool %s: %s", self.pool.name, error.message, extra={"pool": self.pool.name})
            except ProvisionerError as error:
                if not isinstance(error, Throttled) or number == len(RETRY_PAUSES_S):
                    if is_in_doubt:
                        return None
                    raise
        return None

    async def _by_node(self) -> dict[str, list[Instance]]:
        found: dict[str, list[Instance]] = {}
        for instance in await ask(self.api.instances):
            found.setdefault(instance.node, []).append(instance)
        return found

    async def list(self, records: Sequence[NodeRecord]) -> Mapping[str, Machine]:
        asked_at, found = self.clock(), await self._by_node()
        own = {record.name: one for record in records if (one := _its_own(record, found.get(record.name, [])))}
        await self._end_strays(
            [
                instance
                for name, instances in found.items()
                for instance in instances
                if _is_live(instance) and (not self.is_recorded(name) or own.get(name, instance) != instance)
            ]
        )
        self.guests.attend({name: one.address for name, one in own.items() if one.state == "running" and one.address})
        self._settled_at = {name: at for name, at in self._settled_at.items() if self.is_recorded(name)}
        return {record.name: await self._follow(record, own.get(record.name), asked_at) for record in records}

    async def _end_strays(self, strays: Sequence[Instance]) -> None:
        """One that won't go must not hide what became of the others."""
        self._stray_trouble = ""
        for stray in strays:
            log.warning("Pool %s: end the stray machine %s.", self.pool.name, stray.id, extra={"pool": self.pool.name})
            try:
                await ask(self.api.terminate, stray)
            except ProvisionerError as error:
                self._stray_trouble = f"Machine {stray.id} is no node's, and could not be ended. {error.message}"

    async def _follow(self, record: NodeRecord, instance: Instance | None, now: float) -> Machine:
        name, added_at = record.name, record.added_at or now
        if instance:
            self._settled_at[name] = now + SETTLE_S if _is_live(instance) else 0
        elif record.detected and now > added_at + 3 * SETTLE_S:
            self._settled_at[name] = 0
        elif now < self._settled_at.setdefault(name, now + SETTLE_S):
            return Machine("queued", "Its machine was asked for, and is not listed yet.", keeps_files=True)
        if not instance or instance.state == "gone":
            note = instance.note if instance else "Its provider has no such machine."
            if await self.guests.release(record):
                return Machine("gone", note)
            return Machine("ending", f"{note} Its output is being fetched from the bucket.".strip(), keeps_files=True)
        known = partial(Machine, keeps_files=True, id=instance.id, is_billed=instance.state != "stopped")
        if instance.state in ("starting", "running"):
            note = f"Machine {instance.id} is {instance.state}. {self.guests.note(name)}"
            return known("running", note.strip())
        note = f"Machine {instance.id} is {instance.state}. {instance.note}".strip()
        if instance.state == "stopped" and not await self.guests.release(record):
            return known(
                "ending", f"{note} Its output is being fetched from the bucket. {self.guests.note(name)}".strip()
            )
        return known("stopped" if instance.state == "stopped" else "ending", note)

    async def revive(self, name: str) -> None:
        for instance in (await self._by_node()).get(name, ()):
            if instance.state == "stopped":
                await ask(self.api.start, instance)

    async def terminate(self, name: str) -> None:
        instances = (await self._by_node()).get(name, [])
        for instance in filter(_is_live, instances):
            await ask(self.api.terminate, instance)
        if not instances and self.clock() < self._settled_at.setdefault(name, self.clock() + SETTLE_S):
            raise ProvisionerError(f"The machine of {name} is not listed, but may yet be. Wait five minutes.")

    async def clear(self) -> None:
        await self.list([])
        if self._stray_trouble:
            raise ProvisionerError(self._stray_trouble)
        # A pool may have had Deque's firewall before it got its own. If it never had, it may lack the right to look.
        with suppress(*[ProvisionerError] if self.pool.cloud and self.pool.cloud.firewall else []):
            await ask(self.api.clear)

    def close(self) -> None:
        self.guests.close()


def _is_live(instance: Instance) -> bool:
    return instance.state not in ("ending", "gone")


def _its_own(record: NodeRecord, instances: Sequence[Instance]) -> Instance | None:
    """Of several, the one that was seen first, which may have joined."""
    if record.machine:
        return next((instance for instance in instances if instance.id == record.machine), None)
    return min(instances, key=lambda instance: (not _is_live(instance), instance.id), default=None)
