"""What is said to Slurm's commands, and what their answers mean. No I/O."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from jupyter_deque.model.pool import NodeShape, SlurmSettings

JOB_PREFIX = "deque-"
SQUEUE_FORMAT = "%j|%i|%T|%L|%S|%r"
_QUEUED = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
)


class SlurmJob(NamedTuple):
    id: str
    state: str
    left_s: float | None
    start: float | None
    """For one that waits, Slurm's estimate."""
    reason: str

    @property
    def is_queued(self) -> bool:
        return self.state in _QUEUED

    @property
    def has_ended(self) -> bool:
        """In any state that we don't know, its processes may still run."""
        return self.state in _ENDED


def gives(options: Sequence[str], *names: str) -> bool:
    """Whether one of the options has one of these names. A short one may have its value attached."""
    return any(word.partition("=")[0] in names or word[:2] in names for word in options)


def sbatch_options(slurm: SlurmSettings, shape: NodeShape) -> list[str]:
    """The shape is asked for, except where the user's options do that in their own way."""
    options, asked = slurm.options, []
    gives_gpus = gives(options, "--gpus", "-G", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket")
    if shape.gpus and not gives_gpus and not _gpus_in_gres(options):
        asked.append(f"--gpus-per-node={shape.gpus}")
    if not gives(options, "--cpus-per-task", "-c", "--cpus-per-gpu"):
        asked.append(f"--cpus-per-task={math.ceil(shape.cpus)}")
    if not gives(options, "--mem", "--mem-per-cpu", "--mem-per-gpu"):
        asked.append(f"--mem={math.ceil(shape.memory / 2**20)}M")
    minutes = math.ceil(slurm.pilot_time / 60)
    return ["--export=ALL", *asked, *options, "--nodes=1", "--ntasks=1", f"--time={minutes}", "--no-requeue"]


def gpus_asked(options: Sequence[str]) -> int | None:
    """None where they don't say it plainly."""
    given = _gpus_in_gres(options)
    given += [word for name in ("--gpus", "--gpus-per-node", "-G") for word in _values(options, name)]
    last = re.split("[:=]", given[0])[-1] if len(given) == 1 and "," not in given[0] else ""
    return int(last) if re.fullmatch("[0-9]{1,4}", last) else None


def _gpus_in_gres(options: Sequence[str]) -> list[str]:
    words = (word.removeprefix("--gres=") for word in _values(options, "--gres"))
    return [part for word in words for part in word.split(",") if part.partition(":")[0] == "gpu"]


def _values(options: Sequence[str], name: str) -> list[str]:
    apart = [value for word, value in pairwise(options) if word == name]
    return apart + [word for word in options if word.startswith(f"{name}=")]


def seconds_of(text: str) -> float | None:
    """Of `[[DAYS-]HOURS:]MINUTES:SECONDS`. None for UNLIMITED and the like."""
    if not (match := re.fullmatch(r"(?:(?:(\d{1,5})-)?(\d\d?):)?(\d\d?):(\d\d)", text.strip())):
        return None
    return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))


def read_squeue(text: str) -> dict[str, SlurmJob]:
    """By the pilot's name. Raises ValueError for a line that it can't read, which might be a pilot's."""
    jobs = {}
    for line in text.splitlines():
        if JOB_PREFIX in line:
            name, job_id, state, left, start, reason = line.strip().split("|", 5)
            estimate = float(start) if re.fullmatch(r"\d{1,11}", start) else None
            jobs[name.removeprefix(JOB_PREFIX)] = SlurmJob(str(int(job_id)), state, seconds_of(left), estimate, reason)
    return jobs
