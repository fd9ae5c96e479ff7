"""The Spark clusters that admins have added: their health, and the drivers that jobs have left on them."""

import asyncio
import json
import logging
import socket
import time
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException

from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.store.jobs import Change, JobRepository
from jupyter_deque.controller.store.named import NamedRepository, check_revision, look_up
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.health import REACHABLE, Finding
from jupyter_deque.model.spark import SparkCluster
from jupyter_deque.model.text import count
from jupyter_deque.transport.background import in_thread, spawn
from jupyter_deque.transport.http import fetch_json

PATIENCE_S = 5
KILL_TRIES, KILL_AGAIN_S = 60, 10
log = logging.getLogger(__name__)


@dataclass
class SparkClusters:
    repository: NamedRepository[SparkCluster]
    jobs: JobRepository
    health: Health
    check_every_s: float

    def __post_init__(self) -> None:
        self.jobs.listeners.append(self._on_changes)

    def get(self, name: str) -> SparkCluster:
        return look_up("Spark cluster", name, self.repository.entries)

    async def set(self, name: str, changes: Json, by: str, revision: str | None) -> SparkCluster:
        check_revision("Spark cluster", name, old := self.repository.entries.get(name), revision)
        given = (old.model_dump(mode="json") if old else {"added_by": by, "added_at": time.time()}) | changes
        if not given.get("master"):
            raise refuse("master", "A Spark cluster needs its master's address, like spark://host:7077.")
        self.repository.put(name, cluster := SparkCluster.parse(given | {"name": name}))
        await self.check(name)
        return cluster

    def delete(self, name: str) -> None:
        self.repository.put(self.get(name).name, None)
        self.health.forget("spark", name)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            await asyncio.gather(*map(self.check, list(self.repository.entries)))
            await asyncio.sleep(self.check_every_s)

    async def check(self, name: str) -> None:
        if cluster := self.repository.entries.get(name):
            findings = await examine(cluster)
            if self.repository.entries.get(name) is cluster:
                self.health.record("spark", name, findings, tell=True)

    def _on_changes(self, changes: Sequence[Change]) -> None:
        """A task kills its own driver, unless it is killed itself, or its node is lost."""
        for before, job, _ in changes:
            if before and before.attempt and job.spark_driver and not job.attempt:
                cluster = before.choice.spark_cluster
                if cluster and job.attempts[-1].outcome != "succeeded":
                    spawn(_kill(f"{cluster.rest_url}/v1/submissions/kill/{job.spark_driver}"))


async def _kill(url: str) -> None:
    def ask() -> None:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"", PATIENCE_S) as answer:
            json.loads(answer.read(2**16))

    for _ in range(KILL_TRIES):
        with suppress(OSError, ValueError, HTTPException):
            return await in_thread(ask)
        await asyncio.sleep(KILL_AGAIN_S)
    log.error("A job's Spark driver may still be running, since %s did not answer.", url)
    return None


async def examine(cluster: SparkCluster) -> list[Finding]:
    reachable = await _masters(cluster)
    if reachable.level == "error":
        return [reachable]
    rest = [await _rest_server(cluster.rest_url)] if cluster.rest_url else []
    return [reachable, *rest, *([await _workers(cluster.ui_url)] if cluster.ui_url else [])]


async def _masters(cluster: SparkCluster) -> Finding:
    problems = []
    for host, port in cluster.masters:
        try:
            (await in_thread(partial(socket.create_connection, (host, port), PATIENCE_S))).close()
        except (OSError, UnicodeError) as error:
            problems.append(f"No connection to {host}:{port}: {getattr(error, 'strerror', None) or error}.")
    if not problems:
        return Finding(check=REACHABLE, level="ok", message="Its master's port is open.")
    is_down = len(problems) == len(cluster.masters)
    return Finding(check=REACHABLE, level="error" if is_down else "warning", message=" ".join(problems))


async def _rest_server(url: str) -> Finding:
    try:
        version = (await fetch_json(f"{url}/v1/submissions/status/none"))["serverSparkVersion"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        message = f"{url} is no REST server of Spark's ({error!s:.200}). Its master needs spark.master.rest.enabled."
        return Finding(check="cluster mode", level="error", message=message)
    return Finding(check="cluster mode", level="ok", message=f"Spark {version!s:.20} takes drivers.")


async def _workers(url: str) -> Finding:
    try:
        state = await fetch_json(f"{url}/json/")
        workers, cores, used = (int(state[name]) for name in ("aliveworkers", "cores", "coresused"))
    except (OSError, ValueError, LookupError, TypeError, OverflowError) as error:
        return Finding(check="workers", level="error", message=f"{url} is no Spark master's page ({error!s:.200}).")
    if not workers:
        return Finding(check="workers", level="error", message="It has no worker.")
    message = f"It has {count(workers, 'worker')}, and {used} of {count(cores, 'core')} in use."
    return Finding(check="workers", level="ok", message=message)
