"""Proves each GPU before it is trusted, and again after a job has failed on it.

A GPU is tested when it is first free under this version of Deque and of the driver. A job for it waits meanwhile.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any

from jupyter_deque.model.base import Model
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.version import __version__
from jupyter_deque.node.engine import Engine, EngineError
from jupyter_deque.node.folders import remove_tree, rewrite
from jupyter_deque.node.trials import Inconclusive, Trials
from jupyter_deque.transport.background import in_thread, spawn

AGAIN_AFTER_S = 60.0
ENGINE_PATIENCE_S = 15


class Outcome(Model):
    """What went wrong in each way of running. Empty: it passed. Null: it was not tried."""

    time: float
    fenced: str | None = None
    unfenced: str | None = None
    container: str | None = None
    suspension: str | None = None
    gone_bad: str = ""
    """It passed, and then failed the same trial after a job had failed."""

    @property
    def has_passed(self) -> bool:
        return "" in (self.fenced, self.unfenced)


class Record(Model):
    conditions: tuple[str, str, bool] = "", "", False
    """The versions of Deque and the driver, and whether the fence was tried."""
    outcomes: dict[str, Outcome] = {}


class SelfTest:
    def __init__(self, trials: Trials, busy: Callable[[], Collection[str]], on_change: Callable[[], None]) -> None:
        self._trials, self._gpus = trials, trials.gpus
        self._busy, self._on_change = busy, on_change
        self.tries_fence: bool | None = None
        """None until it is known. Nothing is tested until then."""
        self.testing: dict[str, asyncio.Task[None]] = {}
        self._not_before: dict[str, float] = {}
        self._one_image = asyncio.Lock()
        self._file, self._record = trials.home / "self-test.json", Record()
        with suppress(OSError, ValueError):
            self._record = Record.model_validate_json(self._file.read_bytes())
        remove_tree(trials.home / "tests")

    def close(self) -> None:
        self.tries_fence = None
        for task in self.testing.values():
            task.cancel()

    @property
    def _conditions(self) -> tuple[str, str, bool]:
        return __version__, self._gpus.driver_version, bool(self.tries_fence)

    @property
    def outcomes(self) -> dict[str, Outcome]:
        return self._record.outcomes if self._record.conditions == self._conditions else {}

    def gone_bad(self) -> list[str]:
        return [gpu_id for gpu_id, outcome in self.outcomes.items() if outcome.gone_bad]

    def why_no_fence(self) -> str:
        outcomes = self.outcomes.values()
        if problem := next((one.fenced for one in outcomes if one.fenced and one.unfenced == ""), None):
            return f"the self-test passed only without the fence (with it, {problem})"
        if any(one.fenced == "" for one in outcomes):
            return ""
        return "the self-test has failed" if outcomes else "the self-test has yet to run"

    def why_no_checkpoints(self, gpu_id: str) -> str:
        """Why a process that has started CUDA can't be suspended on it."""
        outcome = self.outcomes.get(gpu_id)
        return "" if outcome and outcome.suspension == "" else "its GPU has not passed the self-test of suspending that"

    def holds_up(self, gpu_ids: Collection[str]) -> bool:
        """Whether a task with these must wait. Until the first outcome, all do, or they would run unfenced."""
        self.test_what_is_due()
        return bool(self.testing.keys() & gpu_ids or (self.testing and self.tries_fence and not self.outcomes))

    def test_what_is_due(self) -> None:
        if self.tries_fence is None or not self._gpus.devices:
            return
        free = [gpu_id for gpu_id in self._free() if time.monotonic() >= self._not_before.get(gpu_id, 0)]
        self.check_again(set(free).intersection(self.gone_bad()))
        if untested := [gpu_id for gpu_id in free if gpu_id not in self.outcomes]:
            self._begin(untested, self._test(untested))

    async def test_all(self) -> None:
        """Those that are free."""
        await self.wait()
        await self._gpus.look_again(afresh=True)
        if free := self._free():
            self._begin(free, self._test(free))
        await self.wait()

    async def wait(self) -> None:
        if self.testing:
            await asyncio.wait(set(self.testing.values()))

    def check_again(self, gpu_ids: Collection[str]) -> None:
        """Only one that has passed can go bad. If it never has, the test itself may be what is wrong."""
        for gpu_id in set(self._free()).intersection(gpu_ids):
            if gpu_id in self.outcomes and self.outcomes[gpu_id].has_passed:
                self._begin([gpu_id], self._check(gpu_id, self.outcomes[gpu_id]))

    def _free(self) -> list[str]:
        taken = {*self._busy(), *self.testing}
        return self._gpus.detected([gpu.id for gpu in self._gpus.gpus() if not gpu.trouble and gpu.id not in taken])

    def _begin(self, gpu_ids: list[str], work: Coroutine[Any, Any, dict[str, Outcome]]) -> None:
        conditions = self._conditions

        async def run() -> None:
            outcomes: dict[str, Outcome] = {}
            try:
                with suppress(Inconclusive):
                    outcomes = await work
            finally:
                for gpu_id in gpu_ids:
                    del self.testing[gpu_id]
                    is_settled = gpu_id in outcomes and not outcomes[gpu_id].gone_bad
                    self._not_before[gpu_id] = 0 if is_settled else time.monotonic() + AGAIN_AFTER_S
            if conditions == self._conditions:
                self._record = Record(conditions=conditions, outcomes=self.outcomes | outcomes)
                with suppress(OSError):
                    rewrite(self._file, self._record.model_dump_json())
            self._on_change()

        self.testing |= dict.fromkeys(gpu_ids, spawn(run()))

    async def _check(self, gpu_id: str, before: Outcome) -> dict[str, Outcome]:
        return {gpu_id: before.but(gone_bad=await self._trials.run(gpu_id, fenced=not self.why_no_fence()))}

    async def _test(self, gpu_ids: list[str]) -> dict[str, Outcome]:
        tried = await asyncio.gather(*map(self._test_plain, gpu_ids))
        outcomes = {gpu_id: outcome for gpu_id, outcome in zip(gpu_ids, tried, strict=True) if outcome}
        if (passed := [gpu_id for gpu_id in outcomes if outcomes[gpu_id].has_passed]) and await self._has_engine():
            for gpu_id, problem in zip(passed, await self._test_in_containers(passed), strict=True):
                outcomes[gpu_id] = outcomes[gpu_id].but(container=problem)
        return outcomes

    async def _test_plain(self, gpu_id: str) -> Outcome | None:
        with suppress(Inconclusive):
            fenced = await self._trials.run(gpu_id, fenced=True) if self.tries_fence else None
            unfenced = None if fenced == "" else await self._trials.run(gpu_id)
            if unfenced and (before := self.outcomes.get(gpu_id)) and before.gone_bad:
                return before.but(gone_bad=unfenced)
            outcome = Outcome(time=time.time(), fenced=fenced, unfenced=unfenced)
            if not outcome.has_passed or gpu_id.startswith("MIG-"):  # the driver can't move a process off a slice
                return outcome
            return outcome.but(suspension=await self._trials.run(gpu_id, fenced=fenced == "", suspend=True))
        return None

    async def _has_engine(self) -> bool:
        if self._trials.containers.is_apptainer:  # it hands over no devices: the job has those of a plain one
            return False
        with suppress(DequeError, EngineError, ValueError, KeyError):
            return bool(await in_thread(Engine(self._trials.containers.engine(), ENGINE_PATIENCE_S).describe))
        return False

    async def _test_in_containers(self, gpu_ids: list[str]) -> list[str]:
        try:
            async with self._one_image, self._trials.image() as container:
                return await asyncio.gather(*(self._trials.run(gpu_id, container=container) for gpu_id in gpu_ids))
        except (EngineError, OSError) as error:
            return [f"its image could not be made ({error})"] * len(gpu_ids)
