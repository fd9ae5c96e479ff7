"""Variables reach a cell on the CPU. This moves what `model.cuda()` would leave behind, or nobody would move."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .reducers import is_a

_CHOSEN = ("_setup_devices", "_n_gpu")


def _moved(value: Any, device: Any) -> Any:
    if isinstance(value, list):
        return [_moved(item, device) for item in value]
    is_on_cpu = isinstance(value, sys.modules["torch"].Tensor) and value.device.type == "cpu"
    return value.to(device) if is_on_cpu else value


def let_optimizers_follow() -> None:
    """At its first step, an optimizer's state goes to its parameters, as in `load_state_dict`."""
    if not (module := sys.modules.get("torch.optim.optimizer")):
        return  # so none came along
    stepped: weakref.WeakSet[Any] = weakref.WeakSet()

    def move_state(optimizer: Any, *_: Any) -> None:
        if optimizer in stepped:
            return
        stepped.add(optimizer)
        for group in optimizer.param_groups:
            counts_on_cpu = not (group.get("fused") or group.get("capturable"))
            for parameter in group["params"]:
                state = optimizer.state.get(parameter, {})
                for key in state:
                    if key != "step" or not counts_on_cpu:
                        state[key] = _moved(state[key], parameter.device)

    if hasattr(module, "register_optimizer_step_pre_hook"):  # since torch 2.0
        module.register_optimizer_step_pre_hook(move_state)


@contextmanager
def trainers_on_this_device(values: Iterable[Any]) -> Iterator[None]:
    """Transformers chooses a device when the arguments are made, which was in the notebook. Afterwards that holds."""
    distinct = {id(value): value for value in values}.values()
    trainers = [value for value in distinct if is_a(value, "transformers.trainer", "Trainer")]
    made = [value for value in distinct if is_a(value, "transformers.training_args", "TrainingArguments")]
    arguments = {id(one): one for one in [*made, *(trainer.args for trainer in trainers)] if _CHOSEN[0] in vars(one)}
    if not arguments:
        yield
        return
    accelerate = sys.modules["accelerate.state"]
    shared = [accelerate.PartialState._shared_state, accelerate.AcceleratorState._shared_state]
    before = [(state, dict(state)) for state in shared]
    before += [(vars(one), {name: vars(one)[name] for name in _CHOSEN}) for one in arguments.values()]
    for one in arguments.values():
        del vars(one)[_CHOSEN[0]]
        getattr(one, _CHOSEN[0])
    for trainer in trainers:
        trainer.create_accelerator_and_postprocess()
        if trainer.place_model_on_device:
            trainer._move_model_to_device(trainer.model, trainer.args.device)
    yield
    for state, was in before:
        state.update(was)
