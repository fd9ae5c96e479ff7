"""The contract of every provisioner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import NodeShape


class ProvisionerError(Conflict):
    """Its message is for the pool's health, and names the mend."""


class Unavailable(ProvisionerError):
    """No machine of this shape can be had now. One of another may."""


class Machine(NamedTuple):
    state: Literal["queued", "running", "ending", "stopped", "gone"]
    """A queued one waits for its provider, for however long. One that is ending takes no more jobs.

    A stopped one has switched itself off, and kept its disk."""
    note: str = ""
    """The provider's own words on why it waits, or why it has gone."""
    ends_at: float | None = None
    """When its provider will take it back."""
    keeps_files: bool = False
    """Its disk outlasts it, and may have results. So it is terminated only once its agent has said that it has none."""
    id: str | None = None
    """Its provider's, where two could go by one name."""
    is_billed: bool = False


class Provisioner(ABC):
    """Gets one pool's machines, each of which runs an agent. All raise ProvisionerError, and none may hang.

    A machine goes by its node's name, which is stored before `launch`. So after a crash, `list` finds it or not.
    """

    can_list = True
    """False where `list` can only take each for running."""
    ends_strays = False
    """Its `list` ends the machines that no node is recorded for. So that is called even while the pool has none."""

    async def shapes(self) -> Sequence[NodeShape] | None:
        """Smallest first, where the provider knows them."""
        return None

    def trouble(self) -> str:
        """What is wrong, though `list` has worked."""
        return ""

    async def check(self) -> None:
        """Finds what is wrong with the pool's settings, before they are stored."""
        return

    @abstractmethod
    async def launch(self, record: NodeRecord, token: str) -> None:
        """Asks for a machine whose agent joins with this token. If it fails, `terminate` follows."""

    @abstractmethod
    async def list(self, records: Sequence[NodeRecord]) -> Mapping[str, Machine]:
        """The truth about each. If it fails, nothing is known, and nothing is taken for gone."""

    @abstractmethod
    async def terminate(self, name: str) -> None:
        """Returns once nothing runs there. It succeeds for a machine that has gone, or never was."""

    async def revive(self, name: str) -> None:
        """Starts a stopped machine."""
        raise ProvisionerError(f"{name} cannot be started again.")

    async def clear(self) -> None:
        """The pool is being deleted, and has no nodes. Removes whatever else was made for it."""
        return

    def close(self) -> None:
        """Let go. Machines keep running."""
        return
