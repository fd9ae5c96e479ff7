"""What a pool needs of its provider. Each method blocks, so it is called through `ask`."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, ParamSpec, TypeVar

from jupyter_deque.controller.fleet.provisioners.base import ProvisionerError, Unavailable
from jupyter_deque.model.cloud import INSTANCE_TYPE_LABEL
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.pool import NodeShape
from jupyter_deque.transport.background import in_thread

P = ParamSpec("P")
T = TypeVar("T")
POWER_OFF_DELETES = "power_off_deletes=true"
PATIENCE_S = 600
"""For one method, which may make several requests."""
REQUEST_PATIENCE_S = 60
LONGEST_UPLOAD_URL_S = 7 * 86400
State = Literal["starting", "running", "stopping", "stopped", "ending", "gone"]


class Unanswered(ProvisionerError):
    """The provider may have done it, may yet do it, or may never have heard of it."""


class Throttled(ProvisionerError):
    """Nothing was done. The same may work in a moment."""


class NoCapacity(Unavailable):
    """Nothing was made. Another zone may work."""


class OverQuota(Unavailable):
    """Nothing was made. Another type may work, but no other zone."""


class Instance(NamedTuple):
    id: str
    node: str
    zone: str
    state: State
    address: str | None = None
    """The public one, if it has one."""
    note: str = ""


class Ground(NamedTuple):
    """Where a machine may go, and what it boots."""

    zones: list[str]
    """On AWS, subnets."""
    image: str


class Order(NamedTuple):
    """The same order may be given any number of times, and makes at most one machine."""

    node: str
    instance_type: str
    zone: str
    start_up_text: str
    """A shell script that may run any number of times: AWS's user data, and GCP's `startup-script`."""
    image: str = ""

    @property
    def power_off_deletes(self) -> bool:
        """AWS's shutdown behaviour must be `terminate` if so, and otherwise `stop`: the machine relies on it.

        On GCP it never is, since a guest there can only stop itself.
        """
        return POWER_OFF_DELETES in self.start_up_text


class CloudApi(ABC):
    """One pool's view of its provider. It sees only what has this controller's tag and the pool's."""

    @abstractmethod
    def shapes(self) -> list[NodeShape]:
        """Of each instance type. It makes nothing, and raises for settings that it can tell won't work."""

    @abstractmethod
    def prepare(self, instance_type: str) -> Ground:
        """Also makes the pool's firewall, if that is missing."""

    @abstractmethod
    def clear(self) -> None:
        """Removes that firewall, once the machines have been terminated."""

    @abstractmethod
    def instances(self) -> list[Instance]:
        """One that was just made may be missing."""

    @abstractmethod
    def launch(self, order: Order) -> None:
        """It asks once, so that a refusal is that of this very request."""

    @abstractmethod
    def start(self, instance: Instance) -> None: ...

    @abstractmethod
    def terminate(self, instance: Instance) -> None: ...

    @abstractmethod
    def upload_url(self, key: str, lasts_s: float) -> str:
        """Where a plain PUT, with no header of its own, writes this one key of the pool's bucket. At most 7 days."""

    @abstractmethod
    def download(self, key: str, path: str) -> bool:
        """False if the bucket has no such key."""

    @abstractmethod
    def delete_object(self, key: str) -> None:
        """It succeeds for one that isn't there."""


async def ask(method: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
    try:
        async with asyncio.timeout(PATIENCE_S):
            return await in_thread(partial(method, *args, **keywords))
    except TimeoutError:
        raise Unanswered("The provider did not answer in time.") from None


def shape_of(
    instance_type: str, cpus: int, memory_mib: int, gpus: int = 0, model: str | None = None, gpu_mib: int | None = None
) -> NodeShape:
    """From the provider's round figures, less what the kernel and ECC take. What fits it must fit the real node."""
    if memory_mib < 2048:
        raise refuse("cloud.instance_types", f"{instance_type} has too little memory for Deque. Choose 2 GiB or more.")
    if gpu_mib and not gpu_mib % 1024:
        gpu_mib = int(gpu_mib * 0.935)
    cards = {"gpus": gpus, "gpu_model": model, "gpu_memory": gpu_mib and f"{gpu_mib}MiB"}
    memory = f"{(int(memory_mib * 0.92) - 256) // 256 * 256}MiB"
    return NodeShape.parse({"cpus": cpus, "memory": memory, "labels": {INSTANCE_TYPE_LABEL: instance_type}} | cards)
