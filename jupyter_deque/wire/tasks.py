"""What the controller tells a backend about tasks, and what it hears back."""

from __future__ import annotations

from typing import Literal

from jupyter_deque.model.base import Model
from jupyter_deque.model.job import Progress


class Layout(Model):
    """Where a task finds things on its node."""

    python: str
    shell: str
    payload: str
    input: str
    output: str
    reports: str


class Launch(Model):
    """Everything needed to start a task."""

    user: str
    steps: list[list[str]] = []
    """Programs that must succeed first. The time limit starts after them."""
    argv: list[str]
    work_dir: str
    variables: dict[str, str]
    umask: int = 0o022
    output: str
    inputs: dict[str, str] = {}
    """The text of files for the input folder, by name."""
    fingerprints: dict[str, str] = {}
    gpu_ids: list[str] = []
    memory_bytes: int | None = None
    grace_s: float


class Order(Model):
    """A task that should exist. Sending it again changes nothing."""

    job: int
    attempt: int
    rank: int
    node: str
    time_limit_s: float
    stop: bool = False
    launch: Launch | None = None
    """None once the task is known to have started, so that it can never start again."""

    @property
    def key(self) -> str:
        return task_key(self.job, self.attempt, self.rank)


def task_key(job: int, attempt: int, rank: int) -> str:
    return f"{job}-{attempt}-{rank}"


class Result(Model):
    """A task's end. It exists only once all the task's processes are gone."""

    cause: Literal["exited", "stopped", "timed_out", "out_of_memory", "not_started", "gpu_taken", "lost"]
    exit_code: int | None = None
    message: str = ""
    ended_at: float


class Report(Model):
    job: int
    started_at: float | None = None
    progress: Progress | None = None
    failure: str = ""
    """What the task itself said went wrong."""
    result: Result | None = None
