"""task.json: all that a keeper is told of its task.

Keepers and pods import this only for its types, so to them it is plain JSON and costs no memory.
"""

from typing import NotRequired, TypedDict

from jupyter_deque.protocol.tasks import FrozenCode, Order

FORMAT_VERSION = 1


class AccountIds(TypedDict):
    uid: int
    gid: int
    groups: list[int]


class TaskFile(TypedDict):
    """`Launch` explains the fields that it has too."""

    version: int
    user: str
    account: AccountIds | None
    """None where the task has the keeper's own."""
    steps: list[list[str]]
    argv: list[str]
    in_container: bool
    """`argv` is then the container's runner."""
    under_apptainer: NotRequired[bool]
    terminal: list[str]
    work_dir: str
    variables: dict[str, str]
    umask: int
    output: str
    sockets: str
    fingerprints: dict[str, str]
    copied: str | None
    code: NotRequired[FrozenCode | None]
    gpu_ids: list[str]
    gpu_locks: list[str]
    forbidden_devices: NotRequired[list[str]]
    cpu_share: NotRequired[float]
    """Of the node's CPUs, from 0 to 1. These two are for a task with a cgroup."""
    memory_bytes: int | None
    builds: list[str]
    build: str | None
    """The one that this task makes."""
    start_deadline_s: float
    time_limit_s: float
    grace_s: float
    saves_reported_in: NotRequired[str]
    """A kernel's reports, in which it says that it is still saving its variables."""
    passes_stop_on: NotRequired[bool]
    warning: tuple[str, float] | None
    log: str
    log_cap_bytes: int


class Hold(TypedDict):
    """to_hold.json: what a keeper is to hold from now on, in place of what task.json says."""

    serial: str
    is_frozen: bool
    is_away: bool
    """Its time limit does not count meanwhile."""
    used_s: float
    """Of that limit, when it comes back."""
    gpu_ids: list[str]
    gpu_locks: list[str]
    forbidden_devices: list[str] | None
    variables: dict[str, str]
    extra_memory_bytes: int


class PodTaskFile(TaskFile):
    """With what a pod's first process needs."""

    attempt: int
    layout: dict[str, str]
    linger_s: float


def task_file_of(
    order: Order,
    *,
    sockets: str,
    log: str,
    reports: str,
    log_cap_bytes: int,
    start_deadline_s: float,
    account: AccountIds | None = None,
    gpu_locks: list[str] | None = None,
) -> TaskFile:
    launch = order.launch
    assert launch
    return TaskFile(
        version=FORMAT_VERSION,
        user=launch.user,
        account=account,
        steps=launch.steps,
        argv=launch.argv,
        in_container=launch.container is not None,
        terminal=launch.terminal,
        work_dir=launch.work_dir,
        variables=launch.variables,
        umask=launch.umask,
        output=launch.output,
        sockets=sockets,
        fingerprints=launch.fingerprints,
        copied=launch.copied,
        code=launch.code,
        gpu_ids=launch.gpu_ids,
        gpu_locks=gpu_locks or [],
        memory_bytes=launch.memory_bytes,
        builds=launch.builds,
        build=order.place.name if order.place.kind == "builds" else None,
        start_deadline_s=start_deadline_s,
        time_limit_s=order.time_limit_s,
        grace_s=launch.grace_s,
        saves_reported_in=reports if launch.parks else "",
        passes_stop_on=launch.passes_stop_on,
        warning=launch.warning,
        log=log,
        log_cap_bytes=log_cap_bytes,
    )
