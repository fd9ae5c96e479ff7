"""What this node holds its tasks to: from what its scope can do, what an admin has said, and the self-test."""

import asyncio
from dataclasses import dataclass, field

from jupyter_deque.model.node import Enforcement, NodeMode
from jupyter_deque.model.text import listing
from jupyter_deque.node.fence import has_real_cards
from jupyter_deque.node.gpus import GpuWatcher
from jupyter_deque.node.scope import Scope
from jupyter_deque.node.self_test import SelfTest

_OF_CONTROLLERS = {"memory": "memory", "cpu": "CPU shares", "pids": "number of processes"}


@dataclass
class Enforcer:
    gpus: GpuWatcher
    self_test: SelfTest
    scope: Scope = field(default_factory=Scope)
    mode: NodeMode | None = None
    """None until the controller has said. Nothing is tested until then."""
    enforcement: Enforcement = field(default_factory=Enforcement)

    def update(self) -> None:
        """After a change in any of those."""
        if self.mode:
            self.self_test.tries_fence = not self._why_fence_is_not_tried()
            asyncio.get_running_loop().call_soon(self.test_what_is_due)  # once any orders are in
        self.enforcement = self._describe()

    def test_what_is_due(self) -> None:
        if self.mode and not self.mode.drained:
            self.self_test.test_what_is_due()

    def _why_fence_is_not_tried(self) -> str:
        if self.scope.why_no_fence:
            return self.scope.why_no_fence
        if self.mode and not self.mode.fence:
            return "an admin has turned the fence off"
        if not all(self.gpus.files(gpu.id) for gpu in self.gpus.gpus() if gpu.pretend or gpu.id in self.gpus.devices):
            return "they have no device files"
        return ""

    def _describe(self) -> Enforcement:
        if why := self.scope.why_no_cgroups:
            return Enforcement(summary=f"Memory, by watching processes. GPUs and CPUs are not enforced, since {why}.")
        why = self._why_fence_is_not_tried()
        if not why and has_real_cards(self.gpus):
            why = self.self_test.why_no_fence()
        held = [words for controller, words in _OF_CONTROLLERS.items() if controller in self.scope.controllers]
        if not why:
            held.insert(0, "GPUs")
        summary = f"A cgroup for each job holds its {listing(held or ['processes'])}."
        if why and self.gpus.gpus():
            summary += f" GPUs are not fenced: {why}."
        return Enforcement(cgroups=True, fence=not why, summary=summary)
