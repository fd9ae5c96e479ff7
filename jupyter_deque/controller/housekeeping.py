"""The chores that are done every half minute, away from the loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller.auth.identity import owner
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.store.events import Events
from jupyter_deque.formats.kernel_specs import sync_kernel_specs
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import DequeError
from jupyter_deque.protocol.api import Event

Chore = Callable[[], Awaitable[None] | None]
EVERY_S = 30
log = logging.getLogger(__name__)


async def keep_house(chores: Sequence[Chore]) -> None:
    """One that fails holds up no other. On a full disk, a later one may be what frees it."""
    while True:
        for chore in chores:
            try:
                if rest := chore():
                    await rest
            except (DequeError, OSError) as error:
                log.error("%s", error)
        await asyncio.sleep(EVERY_S)


async def tidy_backends(backends: Backends, unused_for_s: float) -> None:
    for backend in list(backends.by_name.values()):
        await backend.tidy(unused_for_s)


@dataclass
class OwnersKernels:
    """Keeps its owner's templates as kernels in every Jupyter client, with no server extension running."""

    templates: Templates
    nodes: Nodes
    events: Events
    _specs: dict[str, Json] | None = None
    _generation: int = 0

    async def run(self) -> None:
        self.events.listen(self._on_event)
        self._sync()

    def _on_event(self, event: Event) -> None:
        if event.kind == "catalog" or self._generation != self.nodes.generation:
            self._sync()

    def _sync(self) -> None:
        self._generation = self.nodes.generation
        specs = {name: template.spec for name, template in self.templates.usable_by(owner()).items()}
        if specs != self._specs:
            with suppress(OSError):
                sync_kernel_specs(specs)
                self._specs = specs
