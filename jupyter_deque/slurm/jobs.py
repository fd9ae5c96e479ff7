"""A job of the API's, in Slurm's terms."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.units import parse_duration, parse_size
from jupyter_deque.payload.slurm.values import file_name
from jupyter_deque.slurm import notation

CODES = {
    "PENDING": "PD", "RUNNING": "R", "SUSPENDED": "S", "COMPLETING": "CG", "COMPLETED": "CD", "CANCELLED": "CA",
    "FAILED": "F", "TIMEOUT": "TO", "NODE_FAIL": "NF", "OUT_OF_MEMORY": "OOM",
    # No job is ever in these, but scripts ask for them.
    "CONFIGURING": "CF", "PREEMPTED": "PR", "REQUEUED": "RQ", "BOOT_FAIL": "BF", "DEADLINE": "DL", "RESIZING": "RS",
    "REVOKED": "RV", "STOPPED": "ST",
}  # fmt: skip
_STATES = {
    "pending": "PENDING",
    "starting": "RUNNING",  # submitit takes CONFIGURING for an end
    "running": "RUNNING",
    "suspended": "SUSPENDED",
    "stopping": "COMPLETING",
    "succeeded": "COMPLETED",
    "failed": "FAILED",
    "cancelled": "CANCELLED",
    "culled": "CANCELLED",
    "timed_out": "TIMEOUT",
}
_REASONS = {
    "FAILED": "NonZeroExitCode",
    "TIMEOUT": "TimeLimit",
    "NODE_FAIL": "NodeDown",
    "OUT_OF_MEMORY": "OutOfMemory",
}


def states_named(words: list[str]) -> set[str]:
    names = {code: name for name, code in CODES.items()} | {name: name for name in CODES}
    if unknown := [word for word in words if word.upper() not in (*names, "ALL")]:
        raise Invalid(f"Invalid job state specified: {unknown[0][:40]}. The states are: {', '.join(CODES)}")
    return set(CODES) if "ALL" in map(str.upper, words) else {names[word.upper()] for word in words}


@dataclass
class SlurmJob:
    facts: dict[str, Any]
    waiting_beside: list[int] = field(default_factory=list)
    """The indices of its array's other waiting jobs, where one row stands for them all."""

    def __post_init__(self) -> None:
        facts = self.facts
        self.number: int = facts["id"]
        self.user: str = facts["user"]
        self.partition: str = facts["queue"]
        self.spec: dict[str, Any] = facts["spec"]
        self._slurm: dict[str, Any] = self.spec["slurm"] or {}
        self.name: str = self._slurm.get("variables", {}).get("SLURM_JOB_NAME", facts["name"])
        self.index: int | None = None
        """In its array. Only those who may read the job are told."""
        if facts["sweep"] and str(index := self.spec["parameters"].get("SLURM_ARRAY_TASK_ID")).isdecimal():
            self.index = int(index)
        self.array: int = self.number if self.index is None else facts["sweep"]
        self.is_pending: bool = facts["state"] == "pending"
        self.has_ended = facts["ended_at"] is not None
        self.limit_s = parse_duration(self.spec["time_limit"])
        self.node_count: int = self.spec["distributed"]["nodes"]
        self.cpus_per_node = max(int(self.spec["resources"]["cpus"]), 1)
        self.cpus = self.cpus_per_node * self.node_count
        self.gpus_per_node: int = self.spec["resources"]["gpus"]
        self.mebibytes = parse_size(self.spec["resources"]["memory"] or "0B") // 2**20
        self.restarts = max(len(facts["attempts"]) - (not self.is_pending), 0)

    @property
    def indices(self) -> str:
        if self.index is None:
            return "N/A"
        limit = f"%{self.spec['max_running']}" if self.waiting_beside and self.spec["max_running"] else ""
        return notation.ranges(map(str, sorted([self.index, *self.waiting_beside]))) + limit

    @property
    def id(self) -> str:
        if self.index is None:
            return str(self.number)
        return f"{self.array}_[{self.indices}]" if self.waiting_beside else f"{self.array}_{self.index}"

    @property
    def state(self) -> str:
        attempts = self.facts["attempts"]
        if self.facts["state"] == "failed" and attempts and attempts[-1]["outcome"] == "lost":
            return "NODE_FAIL"
        if self.facts["state"] == "failed" and "ran out of memory" in self.facts["reason"].lower():
            return "OUT_OF_MEMORY"
        return _STATES[self.facts["state"]]

    @property
    def reason(self) -> str:
        facts = self.facts
        if not self.is_pending:
            return _REASONS.get(self.state, "None")
        if facts["held"]:
            return "JobHeldAdmin" if facts["held_by"] else "JobHeldUser"
        if facts["waits_for"]:
            return "Dependency"
        if facts["retry_at"]:
            return "BeginTime"
        if self.spec["max_running"] and "runs at most" in facts["reason"]:
            return "JobArrayTaskLimit"
        return "Resources" if facts["place"] == 1 else "Priority"

    @property
    def nodes(self) -> list[str]:
        attempts = [] if self.is_pending else self.facts["attempts"]
        return [task["node"] for task in attempts[-1]["tasks"]] if attempts else []

    @property
    def node_list(self) -> str:
        """Plain, as in the job's own variables."""
        return ",".join(self.nodes)

    @property
    def tasks(self) -> int:
        return int(self._slurm.get("tasks") or (self._slurm.get("tasks_per_node") or 1) * self.node_count)

    @property
    def cpus_per_task(self) -> int:
        return int(self._slurm.get("cpus_per_task") or (1 if self._slurm else self.cpus_per_node))

    @property
    def may_requeue(self) -> bool:
        return bool(self._slurm.get("requeue", self.spec["kind"] == "batch"))

    @property
    def exit_code(self) -> str:
        """And the signal, which only Deque's own stop is known to have been."""
        return "0:15" if self.state in ("CANCELLED", "TIMEOUT") and self.nodes else f"{self.facts['exit_code'] or 0}:0"

    @property
    def dependency(self) -> str:
        kinds = {"afterok": self.spec["after"], "afterany": self.spec["after_any"]}
        awaited = [(kind, str(ref)) for kind, refs in kinds.items() for ref in refs if self.facts["waits_for"]]
        left = [(kind, ref) for kind, ref in awaited if ref[0] == "s" or int(ref) in self.facts["waits_for"]]
        named = (f"{kind}:{f'{ref[1:]}_*' if ref[0] == 's' else ref}(unfulfilled)" for kind, ref in left)
        return ",".join(named) or "(null)"

    @property
    def gres(self) -> str:
        return f"gres:gpu:{self.gpus_per_node}" if self.gpus_per_node else "N/A"

    @property
    def tres(self) -> str:
        """In all."""
        gpus, mebibytes = self.gpus_per_node * self.node_count, self.mebibytes * self.node_count
        amounts = {"cpu": self.cpus, "mem": mebibytes and notation.size(mebibytes), "node": self.node_count}
        return ",".join(f"{name}={amount}" for name, amount in (amounts | {"gres/gpu": gpus}).items() if amount)

    def time(self, name: str) -> float | None:
        text = self.facts[name]
        return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp() if text else None

    @property
    def start(self) -> float | None:
        """Past or expected, as is `end`."""
        return self.time("started_at") or self.time("estimated_start") or self.time("retry_at")

    @property
    def eligible(self) -> float | None:
        """From when it may start. Not known while it is held, or waits for another."""
        if self.is_pending and (self.facts["held"] or self.facts["waits_for"]):
            return None
        begin = datetime.fromisoformat(self.spec["begin"]).timestamp() if self.spec["begin"] else 0
        return self.time("retry_at") or max(begin, self.time("submitted_at") or 0)

    @property
    def end(self) -> float | None:
        return self.time("ended_at") or self.time("deadline")

    @property
    def elapsed_s(self) -> int:
        started_at = self.time("started_at")
        return max(int((self.time("ended_at") or time.time()) - started_at), 0) if started_at else 0

    def file(self, stream: str) -> str:
        """Where its `output`, `error` or `input` is. Empty for a job that was not written for Slurm."""
        if not self._slurm:
            return ""
        default = "slurm-%j.out" if self.index is None else "slurm-%A_%a.out"
        pattern = self._slurm[stream] or ("/dev/null" if stream == "input" else self._slurm["output"] or default)
        own = {"JOB_ID": self.number, "JOB_USER": self.user, "JOB_NAME": self.name, "NODEID": 0, "PROCID": 0}
        own |= {"RESTART_COUNT": self.restarts, "ARRAY_JOB_ID": self.array, "ARRAY_TASK_ID": self.index}
        variables = {f"SLURM_{name}": str(value) for name, value in own.items() if value is not None}
        name = file_name(pattern, variables | {"SLURMD_NODENAME": [*self.nodes, "%N"][0]})
        return os.path.join(self.spec["work_dir"], name)


def folded(jobs: list[SlurmJob]) -> list[SlurmJob]:
    """The jobs of an array that wait alike become one row."""
    rows: dict[object, SlurmJob] = {}
    for job in jobs:
        is_alike = job.is_pending and job.index is not None and not job.restarts
        key = (job.array, job.facts["held"], job.partition, job.limit_s) if is_alike else job.number
        if (row := rows.setdefault(key, job)) is not job and job.index is not None:
            row.waiting_beside.append(job.index)
    return list(rows.values())
