"""Reports what a Lightning module logs."""

from __future__ import annotations

import importlib
from typing import Any

from jupyter_deque.payload.reporting import report


def _callback_classes() -> list[type]:
    """Lightning has two packages, and each one's `Trainer` takes only callbacks of its own class."""
    found, errors = [], []
    for package in ("lightning.pytorch", "pytorch_lightning"):
        try:
            found.append(importlib.import_module(package).Callback)
        except ImportError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


class DequeCallback(*_callback_classes()):  # type: ignore[misc]
    """`Trainer(callbacks=[DequeCallback()])` reports all that `self.log` gets, with the optimiser's `step`.

    It does so every `log_every_n_steps`, and after each epoch, validation and test.
    """

    def __init__(self) -> None:
        self._seen: dict[str, Any] = {}
        self._reported: dict[str, tuple[int, float]] = {}
        self._step = self._epoch = 0

    def on_train_epoch_start(self, trainer: Any, *_: Any) -> None:
        self._report(trainer)  # the last epoch's, since a module's `on_train_epoch_end` comes after a callback's
        self._epoch = trainer.current_epoch

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        every = trainer.log_every_n_steps
        if every and trainer.global_step // every != self._step // every:
            self._report(trainer)
        self._step = trainer.global_step

    def on_validation_end(self, trainer: Any, *_: Any) -> None:
        self._report(trainer)

    def on_test_end(self, trainer: Any, *_: Any) -> None:
        self._report(trainer)

    def on_train_end(self, trainer: Any, *_: Any) -> None:
        self._report(trainer)

    def _report(self, trainer: Any) -> None:
        # Every rank reads them, since that may reduce them over all ranks. Lightning keeps each name's latest value
        # for ever, so only another object is a new value.
        logged = dict(trainer.logged_metrics)
        new = {name: value for name, value in logged.items() if value is not self._seen.get(name)}
        self._seen = logged
        if not trainer.is_global_zero or trainer.sanity_checking:
            return
        points = {name: (trainer.global_step, float(value)) for name, value in new.items()}
        if values := {name: point[1] for name, point in points.items() if point != self._reported.get(name)}:
            report(**{"step": trainer.global_step, "epoch": self._epoch, **values})
        self._reported.update(points)
