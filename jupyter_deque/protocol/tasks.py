"""What the controller tells a backend about tasks, and what it hears back."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import Field
from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

from jupyter_deque.model.base import Model
from jupyter_deque.model.environment import SecurityContext
from jupyter_deque.model.job import MountRule, Peer, Progress
from jupyter_deque.model.provenance import Input, Software
from jupyter_deque.model.resources import Placement, Resources
from jupyter_deque.model.spark import ExecutorRequest

PAYLOAD_IN_CONTAINER = "/deque/payload"
PROGRAM_IN_CONTAINER = "/deque/program"
MAX_CALLS = 32
HELD = ".held-"


class Place(NamedTuple):
    """Whose folder a task works in: a job's, a build's, or that of a node's self-test."""

    kind: Literal["jobs", "builds", "tests"]
    name: str


def task_key(place: Place, attempt: int, rank: int) -> str:
    return f"{place.kind}-{place.name}-{attempt}-{rank}"


def parse_task_key(key: str) -> tuple[Place, int, int] | None:
    """The place, attempt and rank of a job's task."""
    match = re.fullmatch(r"jobs-([0-9]{1,18})-([0-9]{1,9})-([0-9]{1,9})", key)
    return (Place("jobs", match[1]), int(match[2]), int(match[3])) if match else None


def held_place(place: Place, attempt: int, rank: int) -> Place:
    """Where an agent keeps an ended task's folder until the controller has all that is in it."""
    return Place("jobs", f"{place.name}{HELD}{attempt}-{rank}")


class Layout(Model):
    """Where a task finds things on its node. A container has them at the same paths, but for the payload."""

    python: str
    shell: str
    payload: str
    pip: str
    """The folder of Deque's own pip, for environments that have none."""
    cloudpickle: str
    """The same for cloudpickle."""
    certificates: str | None
    content: str
    """Has a content store for each user."""
    datasets: str
    builds: str
    homes: str
    sockets: str
    input: str
    source: str
    scratch: str
    home: str
    output: str
    reports: str

    def prefix(self, build: str) -> str:
        return f"{self.builds}/{build}/output/env"


class Bind(Model):
    source: str
    target: str
    read_only: bool = False
    rule: MountRule | None = None
    """None for Deque's own folders."""
    implied: bool = False
    """The user did not ask for it, so what is in a folder of theirs, or writable by them, is allowed too."""
    optional: bool = False


class Container(Model):
    image: str
    binds: list[Bind] = []
    variables: dict[str, str] = {}
    """Others can see these. The job's own are set by its start script."""
    gpu_ids: list[str] = []
    """Those with a device behind them."""
    cpus: float | None = None
    memory_bytes: int | None = None
    shm_bytes: int | None = None
    devices: list[str] = []
    capabilities: list[str] = []
    has_private_ports: bool = False
    home: str | None = None
    """A folder that lasts from job to job, in place of the job's own."""
    pull_only: bool = False
    watcher: list[str] = []
    """A command that runs on the host, as the user. The container starts once it is ready, and ends if it does."""


class PodMount(Model):
    host_path: str | None = None
    claim: str | None = None
    sub_path: str | None = None
    target: str
    read_only: bool = False


class PodRequest(Model):
    """What a task's pod must be like."""

    user: str
    image: str | None
    resources: Resources
    placement: Placement
    requested_millicpus: int
    security: SecurityContext
    pull_secrets: list[str]
    mounts: list[PodMount]
    data: list[str] = []
    """The folders of its data sets in the cache on the pool's claim."""
    gpu_ids: list[str]
    grace_s: float
    is_interactive: bool
    gang: int | None = None
    """Only pods with the same may connect to it. None: it is left as the cluster has it."""


class SnapshotPaths(TypedDict):
    root: str
    copy: str
    view: str
    """A folder through which the copy links to what it left out."""


class StepInPlace(TypedDict):
    """A job of a flow that works in its owner's folder, for `payload/site/deque_writers.py`."""

    root: str
    notes: str
    written: str
    """A file in which it lists what it has written."""
    job: int
    step: int | str
    """The job's own id, or its sweep's."""
    follows: list[int | str]
    run: int
    """Jobs with lower ids belong to earlier runs."""
    watched: list[str]
    """The files that its code may write, or only read."""
    has_other_programs: bool
    """They may read or write those files, and the guard doesn't see it."""


class Lineage(TypedDict):
    """Whose writes to its source a job gets, and the names under which it leaves its own. See `content/left.py`."""

    queue: str
    names: list[str]
    """Its own id, and its sweep's."""
    follows: list[str]
    """The jobs and sweeps that it comes after, and its own earlier attempts."""
    schedule: list[str]
    """A name that a schedule's runs share, for their results."""
    since_ns: str
    """Its stored source has what was written until then."""
    brought_at: float | None
    """If an earlier job ran in a copy: when Deque began to bring that job's files to this folder."""


class FrozenCode(TypedDict):
    """A job's source as it was submitted, for `node/submitted/`. A keeper has it as plain JSON."""

    program: list[str]
    store: str
    key: str
    """Empty for a snapshot that has nothing beside it."""
    roots: list[str]
    stamp: str
    held: dict[str, str]
    listings: dict[str, list[str]]
    counted: list[tuple[str, str, int]]
    held_ns: str
    """These four as `model.origin.Code` has them."""
    copied: list[str]
    """Files and folders whose copy runs in any case."""
    snapshot: SnapshotPaths | None
    work_dir: str
    marks_root: str
    """The folder in which replicas mark what they write. A container sees none above its own."""
    mirror: str
    scratch: str
    reports: str
    journal: str
    """In which the job's Pythons note what they write and run."""
    command: str
    """As a shell line."""
    file: str
    lineage: Lineage
    step: StepInPlace | None
    prefixes: list[str]
    """The user's environments, in which the job might install its copy."""


class Launch(Model):
    """Everything needed to start a task."""

    user: str
    """The account that it runs as."""
    steps: list[list[str]] = []
    """Programs that must succeed first. The time limit starts after them."""
    argv: list[str]
    terminal: list[str] = []
    """With a socket's name added, this runs a terminal beside `argv`."""
    work_dir: str
    variables: dict[str, str]
    secrets: Annotated[dict[str, str], Field(repr=False)] = {}
    """More variables, which stay out of the task's files and are masked in its log."""
    umask: int = 0o022
    output: str
    inputs: dict[str, str] = {}
    """The text of files for the input folder, by name. Those in bin/ can be run."""
    fingerprints: dict[str, str] = {}
    copied: str | None = None
    """A file among the fingerprints whose copy runs."""
    code: FrozenCode | None = None
    gpu_ids: list[str] = []
    cpus: float = 1
    memory_bytes: int | None = None
    grace_s: float
    parks: bool = False
    """Its grace lasts for as long as it is saving variables."""
    passes_stop_on: bool = False
    """SIGTERM goes to its first process alone, and to the others once that has ended."""
    warning: tuple[str, float] | None = None
    """A signal's name, and how long before the limit to send it."""
    container: Container | None = None
    """With this, `argv` runs in it, in `work_dir`. The steps still run on the host."""
    shared: bool = False
    """Let other accounts read the output."""
    builds: list[str] = []
    """Those that it uses, which are then not due for removal."""
    meets: bool = False
    """Its last step waits for the peers of its order."""
    own_log: bool = False
    """It writes a log of its own, which the controller adds to the job's."""


class Switch(Model):
    """Suspend a task, or resume it. Each is carried out once."""

    number: int
    suspend: bool
    only_if_idle: bool = False
    interrupt: bool = False
    is_wanted: bool = False
    """Its user has work for it meanwhile."""
    gpu_ids: list[str]
    gpus: list[str]
    """Those that it has until it is suspended, or from when it resumes."""
    used_s: float
    """Of its time limit."""


class Switched(Model):
    number: int
    outcome: Literal["done", "busy", "not_now", "refused", "broken"] = "done"
    """After `broken` it can only be stopped. After the others but `done` it is as it was."""
    problem: str = ""
    is_bound: bool = False
    cuda_s: float = 0
    """How long the driver took."""


class Order(Model):
    """A task that should exist. Sending it again changes nothing."""

    place: Place
    attempt: int = 1
    rank: int = 0
    node: str
    time_limit_s: float
    stop: bool = False
    hurry: bool = False
    """The owner of its GPUs waits, so its grace is short, and saving variables gets no extra time."""
    switch: Switch | None = None
    watch_every_s: float | None = None
    """How often to look whether an idle kernel's processes do anything."""
    peers: list[Peer] | None = None
    """Once all of a gang's tasks are ready."""
    launch: Launch | None = None
    """None once the task is known to have started, so that it can never start again."""

    @property
    def key(self) -> str:
        return task_key(self.place, self.attempt, self.rank)


class Result(Model):
    """A task's end. It exists only once all the task's processes are gone."""

    cause: Literal["exited", "stopped", "timed_out", "out_of_memory", "not_started", "gpu_taken", "evicted", "lost"]
    exit_code: int | None = None
    message: str = ""
    warned: bool = False
    """It was sent its warning signal."""
    peak_memory_bytes: int | None = None
    ended_at: float


class Use(NamedTuple):
    time: float
    cpus: float
    memory_bytes: int


class Report(Model):
    place: Place
    log_bytes: int = 0
    """The size of its own log: of a build as it grows, and of any task at its end."""
    note: str = ""
    """A sentence on what holds it up."""
    node: str | None = None
    """Where it is, if a cluster's scheduler chose that."""
    gpu_ids: list[str] = []
    """Those that stand for its GPUs there."""
    use: Use | None = None
    peer: Peer | None = None
    """Without an address, where the task doesn't know its own."""
    failed_at: float | None = None
    """When the job's own code failed, which its launcher passes on a little later."""
    failed_with: int | None = None
    dashboard: str | None = None
    tracking_url: str | None = None
    changed_while_running: list[str] = []
    new_source: list[str] = []
    output_is_back: bool = False
    files_trouble: str = ""
    """Which of its files are not where they should stay, and why."""
    files_left: bool = False
    """Its node has them still. Otherwise those are lost."""
    collecting: bool = False
    """It has a result, but its log and output are still on their way to the controller."""
    image_id: str = ""
    image_digest: str = ""
    software: Software | None = None
    inputs: list[Input] = []
    """Those that had changed by its start."""
    started_at: float | None = None
    progress: Progress | None = None
    metrics: dict[str, float | None] = {}
    busy: bool = False
    active_at: float | None = None
    stirred_at: float | None = None
    """When an idle kernel last computed or moved data, or a request last came for a suspended JupyterLab."""
    switched: Switched | None = None
    is_short_of_memory: bool = False
    """It is suspended, and its node has little left."""
    cannot_park: bool = False
    """It is a kernel whose memory is more than its node's disk could take now."""
    url: str | None = None
    is_ready: bool = False
    """A replica's app passes its check."""
    spark_request: ExecutorRequest | None = None
    is_spare: bool = False
    """An extra Spark executor's job has no executor in it now."""
    spark_driver: str | None = None
    wants_requeue: bool = False
    """It has asked for that itself."""
    calls: list[str] = []
    """The latest sockets on which it has asked the controller to call, so that it can use the API."""
    failure: str = ""
    """What the task itself said went wrong."""
    result: Result | None = None
