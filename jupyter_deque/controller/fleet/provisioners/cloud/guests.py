"""What runs on a pool's machines, and how they are reached."""

import re
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.controller.fleet.provisioners.base import ProvisionerError
from jupyter_deque.controller.fleet.provisioners.cloud import start_up
from jupyter_deque.controller.fleet.provisioners.cloud.api import CloudApi, ask
from jupyter_deque.controller.fleet.provisioners.cloud.bucket import LASTS_S, Bucket
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import Pool
from jupyter_deque.protocol.cloud import GuestSettings

if TYPE_CHECKING:
    from jupyter_deque.controller.fleet.provisioners.cloud.dialling import Line


@dataclass
class Guests:
    """It is made anew whenever the pool is set, and does nothing until it is called."""

    pool: Pool
    api: CloudApi
    store_id: str
    admit: Callable[[socket.socket], None]
    """Takes an agent's call, as if it had come to the port."""
    on_news: Callable[[], None]
    """Says that the machines are worth listing."""
    home: Path
    """The controller's."""
    agents: AgentsBackend

    def __post_init__(self) -> None:
        assert self.pool.cloud
        self._cloud = self.pool.cloud
        self._lines: dict[str, Line] = {}
        self._prefix, self._is_closed = f"deque/{self.store_id}", False
        notes = self.home / "cloud/pools" / self.pool.name
        self._bucket = Bucket(self.api, self.agents, notes, self._prefix, self.on_news) if self._cloud.bucket else None

    async def check(self) -> None:
        """Raises ProvisionerError if machines could not join with these settings."""
        if (url := self._cloud.join_url) and not _is_secure_url(url):
            raise ProvisionerError(
                "Machines install what --join-url sends them, so it needs TLS. Write it like https://head:8470."
            )
        if (export := self._cloud.shared_folder) and not re.fullmatch(r"\w[\w.-]*:/[\w./-]*", export):
            raise ProvisionerError("The shared folder is an NFS export. Write it like 10.0.0.2:/shared.")
        if self._bucket:
            await self._bucket.check()

    def trouble(self) -> str:
        """For the pool's health."""
        return next(iter(self._bucket.trouble.values()), "") if self._bucket else ""

    async def _power_off_deletes(self) -> bool:
        """A guest can't choose: GCP always stops it, and AWS does what it was told at the launch.

        One that would be deleted stays on while it has the only copy of a result. So that is chosen only where a
        result can be saved days later, and for AWS's spot machines, which can't be stopped.
        """
        if self._cloud.provider != "aws" or self._cloud.spot or not self._bucket:
            return self._cloud.provider == "aws" and self._cloud.spot
        are_temporary = "x-amz-security-token" in (await ask(self.api.upload_url, self._prefix, LASTS_S)).lower()
        return not are_temporary

    async def start_up_text(self, record: NodeRecord, token: str) -> str:
        """16 KB at most. It is asked for once for each node, and sent with each try at launching it."""
        cloud, ssh_keys = self._cloud, None
        if not cloud.join_url:
            from jupyter_deque.controller.fleet.provisioners.cloud.dialling import keys_of  # asyncssh is slow to import

            keys = keys_of(self.home, record.name)
            ssh_keys = keys.host.export_private_key().decode(), keys.client.export_public_key().decode()
        settings = GuestSettings(
            name=record.name,
            store_id=self.store_id,
            token=token,
            provider=cloud.provider,
            spot=cloud.spot,
            join_url=cloud.join_url,
            has_shared_folder=bool(cloud.shared_folder),
        )
        if self._bucket:
            self._bucket.watch(record.name)
        times = self.pool.join_timeout, self.pool.idle_period
        deletes = await self._power_off_deletes()
        plan = start_up.Plan(settings, *times, deletes, cloud.shared_folder, ssh_keys, not cloud.firewall)
        return start_up.script(plan)

    def attend(self, addresses: Mapping[str, str]) -> None:
        """Is told after each list which nodes' machines run, and where. One that was stopped gets a new address."""
        if self._is_closed:
            return
        if self._bucket:
            self._bucket.attend(addresses)
        for node in [node for node, line in self._lines.items() if addresses.get(node) != line.address]:
            self._lines.pop(node).close()
        for node in addresses.keys() - self._lines.keys() if not self._cloud.join_url else ():
            from jupyter_deque.controller.fleet.provisioners.cloud.dialling import Line, keys_of

            self._lines[node] = Line(addresses[node], keys_of(self.home, node), self.admit, self.on_news)

    def note(self, node: str) -> str:
        """Why a machine that runs has not joined, as far as is known."""
        if self.agents.is_connected(node):
            return ""
        if url := self._cloud.join_url:
            return f"It has yet to call {url}."
        return self._lines[node].note if node in self._lines else ""

    async def release(self, record: NodeRecord) -> bool:
        """Its machine has gone. Whether all that it left in the bucket is safe here, so that the node may be forgotten.

        This is asked at each list until it says so, and must not take long. Call `on_news` when the answer changes.
        """
        return not self._is_closed and (not self._bucket or self._bucket.is_done_with(record.name))

    def close(self) -> None:
        """Let go. Machines keep running."""
        self._is_closed = True
        for line in self._lines.values():
            line.close()
        if self._bucket:
            self._bucket.close()


def _is_secure_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme == "https" and bool(parts.hostname) and parts.port != 0 and bool(re.fullmatch("[!-~]+", url))
        )
    except ValueError:
        return False
