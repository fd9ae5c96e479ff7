"""What the views share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.model.base import Json
from jupyter_deque.protocol.api import GpuUse

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


@dataclass
class Shown:
    """Earlier answers, each with what it was made from. Making thousands anew would hold up other callers."""

    jobs: dict[tuple[object, ...], tuple[tuple[object, ...], bytes]] = field(default_factory=dict)
    """By id, whether an admin asked, whether its owner did, and what they call its templates."""
    gpus: dict[tuple[str, str], tuple[Json, GpuUse]] = field(default_factory=dict)
    """By node and GPU."""


class View:
    """One caller's view at one moment."""

    def __init__(self, core: Core, caller: Caller) -> None:
        self._core, self._caller = core, caller
