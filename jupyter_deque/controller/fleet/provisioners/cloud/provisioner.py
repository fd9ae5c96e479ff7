"""Machines that are rented by the hour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jupyter_deque.controller.fleet.provisioners.base import Machine, Provisioner
from jupyter_deque.controller.fleet.provisioners.cloud.api import CloudApi, Order, ask
from jupyter_deque.controller.fleet.provisioners.cloud.guests import Guests
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import Pool


@dataclass
class Cloud(Provisioner):
    pool: Pool
    api: CloudApi
    guests: Guests

    async def check(self) -> None:
        await self.guests.check()

    async def launch(self, record: NodeRecord, token: str) -> None:
        assert self.pool.cloud
        text = await self.guests.start_up_text(record, token)
        await ask(self.api.launch, Order(record.name, self.pool.cloud.instance_types[record.shape], "", text))

    async def list(self, records: Sequence[NodeRecord]) -> Mapping[str, Machine]:
        running = {one.node: one for one in await ask(self.api.instances) if one.state == "running"}
        self.guests.attend({name: one.address for name, one in running.items() if one.address})
        machines = {name: Machine("running", self.guests.note(name), keeps_files=True) for name in running}
        for record in (record for record in records if record.name not in running):
            machines[record.name] = Machine("gone" if await self.guests.release(record) else "ending", keeps_files=True)
        return machines

    async def terminate(self, name: str) -> None:
        for instance in await ask(self.api.instances):
            if instance.node == name:
                await ask(self.api.terminate, instance)

    def close(self) -> None:
        self.guests.close()
