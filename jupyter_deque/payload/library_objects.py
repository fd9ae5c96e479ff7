"""Objects whose library drops a part of them when they are pickled, and says nothing."""

from __future__ import annotations

import sys
from typing import Any

from .builders import builder
from .reducers import is_a

_ACCELERATES_STATES = ("PartialState", "AcceleratorState", "GradientState")
_COLOURED = (("colorbar", "Colorbar"), ("colorizer", "Colorizer"), ("cm", "ScalarMappable"))


@builder
def _set_trainer(trainer: Any, state: tuple[dict[str, Any], Any]) -> None:
    own, module = state
    vars(trainer).update(own)
    module.trainer = trainer


@builder
def _set_shared_state(instance: Any, state: dict[str, Any]) -> None:
    """All of a class's instances have one dictionary, those that are made later too."""
    instance._shared_state.update(state)
    instance.__dict__ = instance._shared_state


def reduce_whole(value: Any) -> Any:
    """None for all the rest."""
    kind = type(value)
    if is_a(value, "torch.optim", "Optimizer") and _is_inherited(kind, sys.modules["torch.optim"].Optimizer):
        # With its hooks, and what a subclass keeps. A schedule's wrapper of `step` only counts calls.
        return object.__new__, (kind,), {name: part for name, part in vars(value).items() if name != "step"}
    if any(is_a(value, package, "Trainer") for package in ("lightning.pytorch", "pytorch_lightning")):
        module = value.lightning_module
        if module is not None and module._trainer is value:
            return object.__new__, (kind,), (vars(value), module), None, None, _set_trainer
    if kind.__module__ == "accelerate.state" and kind.__name__ in _ACCELERATES_STATES:
        return object.__new__, (kind,), dict(vars(value)), None, None, _set_shared_state
    if is_a(value, "matplotlib.cbook", "CallbackRegistry"):
        return object.__new__, (kind,), _with_colour_bars(value)
    return None


def _is_inherited(kind: Any, base: Any) -> bool:
    return kind.__getstate__ is base.__getstate__ and kind.__reduce__ is object.__reduce__


def _with_colour_bars(registry: Any) -> dict[str, Any]:
    """Or a bar would no longer follow its image."""
    state = dict(registry.__getstate__())
    for signal, callbacks in registry.callbacks.items():
        for number, reference in callbacks.items():
            listener = getattr(reference(), "__self__", None)
            if any(is_a(listener, f"matplotlib.{module}", name) for module, name in _COLOURED):
                state["callbacks"][signal][number] = reference()
    return state
