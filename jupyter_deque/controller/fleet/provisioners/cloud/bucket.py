"""Gives each task addresses in the pool's bucket, and takes back what a machine saved there while we were away."""

import asyncio
import hashlib
import io
import logging
import math
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.backends.base import TaskId
from jupyter_deque.backends.saved_tasks import SavedTask
from jupyter_deque.content.disk import why
from jupyter_deque.controller.fleet.provisioners.base import ProvisionerError
from jupyter_deque.controller.fleet.provisioners.cloud.api import CloudApi, ask
from jupyter_deque.model.errors import DequeError
from jupyter_deque.node.cloud.saving import put
from jupyter_deque.node.folders import remove_tree
from jupyter_deque.protocol.cloud import MAX_PARTS, Index, Upload
from jupyter_deque.protocol.tasks import Report
from jupyter_deque.transport.background import in_thread, spawn

LASTS_S = 7 * 86400
SIGN_AGAIN_AFTER_S = 300
"""An address lasts no longer than the credentials that signed it, and temporary ones may have little time left."""
LOOK_EVERY_S, TRY_AGAIN_AFTER_S = 1, 30
KEEP = "keep"
"""In a task's folder: its objects may be the only copy."""
log = logging.getLogger(__name__)


class Bucket:
    """A folder here stands for each task that may have objects there, so a crash forgets none."""

    def __init__(
        self, api: CloudApi, agents: AgentsBackend, folder: Path, prefix: str, on_news: Callable[[], None]
    ) -> None:
        self._api, self._agents, self._folder, self._prefix, self._on_news = api, agents, folder, prefix, on_news
        self._nodes: set[str] = set()
        self._running: set[str] = set()
        self._signed_at: dict[TaskId, float] = {}
        self._absent_at: dict[TaskId, float] = {}
        """When the bucket had nothing of a task whose machine did not run."""
        self._gone_at: dict[str, float] = {}
        self._work: dict[TaskId, asyncio.Task[None]] = {}
        self._looking: asyncio.Task[None] | None = None
        self.trouble: dict[str, str] = {}

    async def check(self) -> None:
        """Now, and not when a machine is alone with a result."""

        def round_trip() -> None:
            key = f"{self._prefix}/check-{os.urandom(4).hex()}"
            try:
                put(self._api.upload_url(key, LASTS_S), io.BytesIO(b"check"))
            except (OSError, HTTPException) as error:
                mend = "Check that it exists in the pool's region, and that the controller may write its objects."
                raise ProvisionerError(f"The bucket takes no upload: {why(error)}. {mend}") from None
            with tempfile.TemporaryDirectory() as folder:
                self._api.download(key, f"{folder}/check")
            self._api.delete_object(key)

        await ask(round_trip)

    def attend(self, running: Collection[str]) -> None:
        self._running = set(running)
        self.trouble = {node: said for node, said in self.trouble.items() if self._noted(node)}
        self._absent_at = {task: at for task, at in self._absent_at.items() if task[0] not in running}
        for node in running:
            self.watch(node)
        self._keep_looking()

    def watch(self, node: str) -> None:
        self._running.add(node)
        self._nodes.add(node)
        self._agents.on_orders[node] = self._keep_looking

    def is_done_with(self, node: str) -> bool:
        """For a machine that has gone."""
        self._running.discard(node)
        self._gone_at.setdefault(node, time.monotonic())
        self._keep_looking()
        return not self._awaited(node)

    def _may_be_there(self, task: TaskId) -> bool:
        """A machine that was going when we looked may have saved it since."""
        return task not in self._absent_at or self._absent_at[task] < self._gone_at.get(task[0], 0)

    def _awaited(self, node: str) -> list[TaskId]:
        return [task for task in self._noted(node) if self._agents.is_assigned(task) and self._may_be_there(task)]

    def close(self) -> None:
        for node in self._nodes:
            if self._agents.on_orders.get(node) == self._keep_looking:
                del self._agents.on_orders[node]
        for task in filter(None, (self._looking, *self._work.values())):
            task.cancel()

    def _noted(self, node: str = "*") -> set[TaskId]:
        return {(path.parent.name, path.name) for path in self._folder.glob(f"{node}/*")}

    def _key(self, task: TaskId, part: int) -> str:
        return f"{self._prefix}/{task[0]}/{task[1]}/{part}"

    def _keep_looking(self) -> None:
        async def look() -> None:
            while self._look():
                await asyncio.sleep(LOOK_EVERY_S)

        if self._looking:
            self._looking.cancel()
        self._looking = spawn(look())

    def _look(self) -> bool:
        """Whether there is any task to look after."""
        tasks = self._noted() | {task for node in self._nodes for task in self._agents.job_tasks(node)}
        for task in tasks - self._work.keys():
            if not self._agents.has_synced:
                break
            if not self._agents.is_assigned(task):
                self._begin(task, self._clear)
            elif self._agents.is_connected(task[0]):
                if time.time() > self._signed_at.get(task, -math.inf) + SIGN_AGAIN_AFTER_S:
                    self._begin(task, self._sign)
            elif task[0] in self._running:
                self._signed_at.pop(task, None)  # its agent may have missed them
            elif self._may_be_there(task):
                self._begin(task, self._take_back)
        return bool(tasks)

    def _begin(self, task: TaskId, step: Callable[[TaskId, Path], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await step(task, self._folder.joinpath(*task))
                self.trouble.pop(task[0], None)
            except (DequeError, OSError) as error:
                self.trouble[task[0]] = f"The bucket failed: {why(error).rstrip('.')}."
                log.warning("Node %s: %s", task[0], self.trouble[task[0]])
                await asyncio.sleep(TRY_AGAIN_AFTER_S)
            finally:
                del self._work[task]
            if task[0] in self._gone_at and not self._awaited(task[0]):
                self._on_news()

        self._work[task] = spawn(run())

    async def _sign(self, task: TaskId, folder: Path) -> None:
        def sign() -> list[str]:
            return [self._api.upload_url(self._key(task, part), LASTS_S) for part in range(1 + MAX_PARTS)]

        folder.mkdir(0o700, parents=True, exist_ok=True)
        urls, staging = await ask(sign), self._agents.job_tasks(task[0]).get(task)
        if staging and staging.files:
            own = {"account": staging.account, "folders": staging.files[:3], "stays_there": staging.stays_there}
            self._agents.send_upload(task[0], Upload.parse(own | {"key": task[1], "urls": urls}))
            self._signed_at[task] = time.time()

    def _fetch(self, task: TaskId, folder: Path) -> Report | None:
        part, whole = folder / "part", folder / "archive"
        if not self._api.download(self._key(task, 0), str(part)):
            return None
        index = Index.model_validate_json(part.read_bytes())
        if not index.parts:
            return None
        with whole.open("w+b") as archive:
            for number in range(1, index.parts + 1):
                if self._api.download(self._key(task, number), str(part)):
                    with part.open("rb") as file:
                        shutil.copyfileobj(file, archive)
                    part.unlink()
            archive.seek(0)
            if hashlib.file_digest(archive, "sha256").hexdigest() != index.sha256:
                raise ValueError("its checksum is wrong")
        report = SavedTask(folder).unpack(whole)
        whole.unlink()
        return report

    async def _take_back(self, task: TaskId, folder: Path) -> None:
        """The objects go only once the job's end is stored, with all its files."""
        where, report, began_at = self._key(task, 0).removesuffix("0"), None, time.monotonic()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            report = await in_thread(partial(self._fetch, task, folder))  # it may take long, so it has no limit
        except (ValueError, tarfile.TarError) as error:
            (folder / KEEP).touch()
            log.warning("What node %s saved in the bucket, under %s, is damaged: %s.", task[0], where, why(error))
        if not report or not report.result:
            self._absent_at[task] = began_at
            return
        (folder / KEEP).touch()
        if await self._agents.collect_saved(task, SavedTask(folder), report, f"in the bucket, under {where}"):
            (folder / KEEP).unlink()

    async def _clear(self, task: TaskId, folder: Path) -> None:
        def clear() -> None:
            if not (folder / KEEP).exists() and self._api.download(self._key(task, 0), str(folder / "part")):
                for part in reversed(range(1 + MAX_PARTS)):
                    self._api.delete_object(self._key(task, part))
            remove_tree(folder)

        await ask(clear)
        with suppress(OSError):
            folder.parent.rmdir()
        self._signed_at.pop(task, None)
        self._absent_at.pop(task, None)
