"""Reports the metrics of Hugging Face's `Trainer`."""

from __future__ import annotations

from numbers import Real
from typing import Any

from transformers import TrainerCallback

from jupyter_deque.payload.reporting import report


class DequeCallback(TrainerCallback):  # type: ignore[misc]
    """`Trainer(..., callbacks=[DequeCallback()])` reports all that it logs, with the optimiser's `step`."""

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any] | None = None, **_: Any) -> None:
        if state.is_world_process_zero and logs:
            numbers = {name: value for name, value in logs.items() if isinstance(value, Real)}
            report(**{"step": state.global_step, **numbers})
