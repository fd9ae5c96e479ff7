"""What a pool needs of its provider. Each method blocks, so it is called through `ask`."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, ParamSpec, TypeVar

from jupyter_deque.controller.fleet.provisioners.base import ProvisionerError
from jupyter_deque.transport.background import in_thread

P = ParamSpec("P")
T = TypeVar("T")
POWER_OFF_DELETES = "power_off_deletes=true"
PATIENCE_S = 300
"""For one method, which may make several requests. Each of those has a shorter limit of its own."""


class Unanswered(ProvisionerError):
    """The provider may have done it, may yet do it, or may never have heard of it."""


class NoCapacity(ProvisionerError):
    """Nothing was made. Another zone or type may work."""


class OverQuota(ProvisionerError):
    """Nothing was made. Another type may work, but no other zone."""


class Instance(NamedTuple):
    id: str
    node: str
    zone: str
    state: Literal["starting", "running", "stopping", "stopped", "ending", "gone"]
    address: str | None = None
    """The public one, if it has one."""
    note: str = ""


class Order(NamedTuple):
    """The same order may be given any number of times, and makes at most one machine."""

    node: str
    instance_type: str
    zone: str
    start_up_text: str
    """A shell script that may run any number of times: AWS's user data, and GCP's `startup-script`."""

    @property
    def power_off_deletes(self) -> bool:
        """AWS's shutdown behaviour must be `terminate` if so, and otherwise `stop`: the machine relies on it.

        On GCP it never is, since a guest there can only stop itself.
        """
        return POWER_OFF_DELETES in self.start_up_text


class CloudApi(ABC):
    """One pool's view of its provider. It sees only what has this controller's tag and the pool's."""

    @abstractmethod
    def instances(self) -> list[Instance]:
        """One that was just made may be missing."""

    @abstractmethod
    def launch(self, order: Order) -> Instance: ...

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
