"""One trial of the self-test: a small task on one GPU, which gets its keeper, fence and container as a job's does."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jupyter_deque.launch.container import own_binds
from jupyter_deque.model.errors import DequeError
from jupyter_deque.node.accounts import account_of_uid
from jupyter_deque.node.containers import Containers
from jupyter_deque.node.engine import Engine, EngineError
from jupyter_deque.node.gpus import GpuWatcher
from jupyter_deque.node.job_folder import layout_of, read_part
from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.node.keepers import Keepers
from jupyter_deque.node.switcher import Switcher
from jupyter_deque.node.task import KeptTask, ended
from jupyter_deque.node.task_writer import TaskWriter
from jupyter_deque.node.trial_image import PYTHON, make_image
from jupyter_deque.protocol.tasks import PAYLOAD_IN_CONTAINER, Container, Launch, Order, Place, Result, Switch
from jupyter_deque.transport.background import in_thread

TIME_LIMIT_S = 60
EMPTY_WITHIN_LOOKS = 3
PROGRAM = "gpu_check.py"


class Inconclusive(Exception):
    """The trial did not get as far as its GPU."""


@dataclass
class Trials:
    home: Path
    store_id: str
    gpus: GpuWatcher
    writer: TaskWriter
    keepers: Keepers
    containers: Containers
    switch_timeout_s: float

    @asynccontextmanager
    async def image(self) -> AsyncIterator[Container]:
        engine, name = Engine(self.containers.engine()), f"localhost/deque-self-test:{self.store_id}"
        program = f"{self.writer.paths.programs['payload']}/{PROGRAM}"
        libraries = await in_thread(partial(make_image, engine, name, program))
        try:
            yield Container(image=name, variables={"LD_LIBRARY_PATH": libraries, "CUDA_VISIBLE_DEVICES": "0"})
        finally:
            with suppress(EngineError):
                await in_thread(partial(engine, "rmi", name))

    async def run(
        self, gpu_id: str, *, fenced: bool = False, container: Container | None = None, suspend: bool = False
    ) -> str:
        """What went wrong, if anything."""
        place, account = Place("tests", os.urandom(4).hex()), account_of_uid(os.geteuid())
        layout = layout_of(self.writer.paths, self.store_id, place, 1)
        visible = {"CUDA_VISIBLE_DEVICES": self.gpus.devices[gpu_id].gpu.index, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        pause_file = Path(layout.output, "paused") if suspend else None
        program = f"{PAYLOAD_IN_CONTAINER if container else layout.payload}/{PROGRAM}"
        launch = Launch(
            user=account.name,
            argv=[*PYTHON, program, gpu_id, str(pause_file or "")],
            work_dir="/",
            variables=dict(os.environ) | visible,
            output=layout.output,
            gpu_ids=[gpu_id],
            grace_s=1,
            container=container and container.but(gpu_ids=[gpu_id], binds=own_binds(layout)),
        )
        order = Order(place=place, node="", time_limit_s=TIME_LIMIT_S * (3 if suspend else 1), launch=launch)
        task = KeptTask(TaskFolder(str(self.home / "tasks" / f"{self.store_id}-{order.key}")))
        try:
            self.writer.write(task.folder, order, launch, account, fenced=fenced)
            self.keepers.start(task.folder)
            problem = await self._suspend_and_resume(task, gpu_id, pause_file) if pause_file else ""
            result = await self._see_through(task)
            said = read_part(self.writer.folder(place).log, 0, 10_000).decode(errors="replace")
        except (OSError, DequeError) as error:
            raise Inconclusive from error
        finally:
            if task.result or task.withdraw():  # otherwise we are stopping, and our next start ends it
                task.remove()
                self.writer.folder(place).remove()
        return problem or _problem_of(result, said) or await self._what_stays_on(gpu_id)

    async def _suspend_and_resume(self, task: KeptTask, gpu_id: str, pause_file: Path) -> str:
        give_up_at = asyncio.get_running_loop().time() + TIME_LIMIT_S
        while not pause_file.exists():
            await asyncio.sleep(0.02)
            task.read()
            if task.result or asyncio.get_running_loop().time() > give_up_at:
                return ""  # its end says why
        task.gpu_ids = [gpu_id]
        switch = Switch(number=1, suspend=True, gpu_ids=[gpu_id], gpus=[self.gpus.devices[gpu_id].gpu.index], used_s=0)
        with closing(Switcher(task, self.gpus, lambda _: "", self.switch_timeout_s)) as switcher:
            switched = await switcher.switch(switch)
            if switched.outcome == "done" and not switched.cuda_s:
                switched = switched.but(problem="NVML does not show its process, so an empty card proves nothing")
            elif switched.outcome == "done":
                switched = await switcher.switch(switch.but(number=2, suspend=False))
        if switched.problem:
            task.tell(stop=True, time_limit_s=0)
        pause_file.unlink()
        return switched.problem

    async def _see_through(self, task: KeptTask) -> Result:
        give_up_at = asyncio.get_running_loop().time() + 2 * TIME_LIMIT_S
        while not task.result:
            await asyncio.sleep(0.05)
            task.read()
            if not task.result and asyncio.get_running_loop().time() > give_up_at:
                task.call_off(ended("stopped"))
                return task.result or ended("timed_out")  # stuck in the driver, where nothing can kill it
        return task.result

    async def _what_stays_on(self, gpu_id: str) -> str:
        for _ in range(EMPTY_WITHIN_LOOKS):
            await self.gpus.look_again()
            if not (pids := self.gpus.pids.get(gpu_id)):
                return ""
            await asyncio.sleep(0.3)
        return f"it left process {pids[0]} on the card" if pids else ""


def _problem_of(result: Result, log: str) -> str:
    if result.cause in ("gpu_taken", "lost", "stopped"):
        raise Inconclusive
    if result.cause == "timed_out":
        return f"it had not finished after {TIME_LIMIT_S} s"
    if (result.cause, result.exit_code) == ("exited", 0):
        return ""
    last_words = log.strip().rpartition("\n")[2].removeprefix("[deque] ")
    return (result.message or last_words or f"it ended with code {result.exit_code}").rstrip(".")[:500]
