"""What travels for a task: to its node before it starts, and back when it has ended."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jupyter_deque.backends.data_delivery import DataDelivery
from jupyter_deque.backends.file_client import open_own_file_server
from jupyter_deque.backends.folders import Folder
from jupyter_deque.content.store import ContentStore
from jupyter_deque.node.accounts import Account
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.job_folder import JobFolder


@dataclass(frozen=True, kw_only=True)
class Predecessor:
    """A job, or an earlier attempt, whose files beside the code a task is to have."""

    job: int
    bit: int
    follows: int
    """The bits of those that it came after."""
    root: str
    """The submitter's folder that its code stood for."""
    files: Folder
    """Its output, or else the folder in which it ran in place."""
    home: JobFolder | None = None
    """Has the list of what it wrote, if it ran in a copy."""
    code: str | None = None
    """The key of that copy's snapshot."""
    ran: tuple[float, float]
    """From when until when."""
    jobs: Sequence[int] = ()
    """All that it stands for, if it ran in place."""
    is_optional: bool = False
    """It had ended before the snapshot was taken, which has most of its files."""


class InPlace(NamedTuple):
    """An attempt that ran in the submitter's folder."""

    since: float
    until: float
    output: str
    """As it saw that, and as the links that it made there name it."""


class CellSaves(NamedTuple):
    """The paths, in its output, of a notebook job that saves between cells."""

    manifest: str
    notebook: str


class StepInputs(NamedTuple):
    """What a flow's step gets of earlier ones, by paths from `$DEQUE_INPUTS`."""

    folders: dict[str, Folder | None]
    """Each is a job's output. One that never ran has none."""
    texts: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Start:
    """What a job's task starts with, beside its snapshot."""

    earlier_output: Folder | None
    """That of its last attempt, or of the job that it resumes."""
    earlier_work: JobFolder | None
    """Has the list of what that last wrote in a copy of its code."""
    earlier_in_place: InPlace | None
    has_new_code: bool
    """Its snapshot is not the one that the earlier work was done in."""
    predecessors: Callable[[], Awaitable[list[Predecessor]]] | None
    """The earliest first."""
    step_inputs: Callable[[], Awaitable[StepInputs]] | None = None
    root: str
    in_place: bool
    sees_root: bool
    is_checkout: bool
    """Its code is a repository's, whose files have no times of their own."""
    is_a_home: bool
    """The hidden files of its root are keys and caches, which stay where they are."""
    code: str | None
    """The key of its snapshot."""
    main_file: str | None
    also_source: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Staging:
    account: str
    """On the node."""
    owner: Callable[[], Account]
    """Whose the files are here. It may wait on a directory service."""
    reserve: Callable[[], int]
    """That of the disk here."""
    log: Path
    store: ContentStore
    store_there: str
    keys: tuple[str, ...] = ()
    """The roots that the node's store needs."""
    data: DataDelivery | None = None
    """A machine has had these since before the task was placed, and only checks them. A pod gets them now."""
    files: JobFiles | None = None
    """On the node. A build has none."""
    home: JobFolder | None = None
    """The job's folder here."""
    reports_there: str | None = None
    """The reports that are the job's history, unless they are written here."""
    named_output: str | None = None
    """The folder of `--output`, on a node that sees it."""
    stays_there: bool = False
    """The output is already where it will stay."""
    start: Start | None = None
    saves: CellSaves | None = None
    """With these, its files come back while it runs too."""
    may_lose_disk: bool = False
    """The same goes for a batch job whose node may go without warning, and its disk with it."""
    into: str = ""
    """A folder of the output, for an attempt that another has followed."""

    @property
    def needs_delivery(self) -> bool:
        return bool(self.keys or self.data or self.start)

    def kept(self) -> Folder:
        """The job's output here."""
        assert self.home
        return Folder(open_own_file_server, str(self.owner().uid), self.home.files, self.reserve() // 2)
