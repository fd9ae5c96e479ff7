"""What runs on a pool's machines, and how they are reached."""

import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.controller.fleet.provisioners.cloud.api import CloudApi
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import Pool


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

    async def check(self) -> None:
        """Raises ProvisionerError if machines could not join with these settings."""

    async def start_up_text(self, record: NodeRecord, token: str) -> str:
        """For cloud-init, 16 KB at most. It is asked for once for each node, and sent with each try at launching it."""
        return "#cloud-config\n"

    def attend(self, addresses: Mapping[str, str]) -> None:
        """Is told after each list which nodes' machines run, and where. One that was stopped gets a new address."""

    def note(self, node: str) -> str:
        """Why a machine that runs has not joined, as far as is known."""
        return ""

    async def release(self, record: NodeRecord) -> bool:
        """Its machine has gone. Whether all that it left in the bucket is safe here, so that the node may be forgotten.

        This is asked at each list until it says so, and must not take long. Call `on_news` when the answer changes.
        """
        return True

    def close(self) -> None:
        """Let go. Machines keep running."""
