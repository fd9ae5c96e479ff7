"""Real torch through a cell's job and through parking, on the CPU."""

import importlib.util

import pytest

from tests.support.kernels import kernel
from tests.unit.test_variables import moved

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")]

TRAINING = """
import torch
torch.manual_seed(0)
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def forward(self, x): return self.layer(x)
model, x = Net(), torch.ones(2)
optimizer = torch.optim.Adam(model.parameters(), 0.1)
def step():
    optimizer.zero_grad(); loss = model(x).pow(2).sum(); loss.backward(); optimizer.step()
    return loss.item()
"""


def test_training_goes_on_as_if_it_had_never_moved(deque):
    with kernel(deque, "deque-gpu-1") as run:
        unbroken = run(f"{TRAINING}\nprint([step() for _ in range(4)])")
        run(f"%load_ext jupyter_deque\n{TRAINING}\nlosses = [step()]")
        run("%%deque --gpus 1\nlosses.append(step())")
        run("%%deque --gpus 1\nmodel.eval()")  # it changes the model without naming the optimizer
        run("losses.append(step())\n%deque park")
        assert run("print([*losses, step()])") == unbroken


def test_tensors_come_back_joined_with_their_gradients_and_views(tmp_path):
    import torch

    weight = torch.nn.Parameter(torch.ones(2**19))
    weight.sum().backward()
    array = torch.arange(4).numpy().copy()
    namespace = {"model": {"weight": weight}, "optimizer": [weight], "head": weight.detach()[:2]}
    namespace |= {"array": array, "borrowed": torch.from_numpy(array[1:]), "lent": weight.detach().numpy()[1:3]}
    loaded, skipped = moved(namespace, tmp_path)
    (back,) = loaded["optimizer"]
    assert (skipped, loaded["model"]["weight"] is back, back.grad.sum()) == ({}, True, 2**19)
    loaded["head"] += 1
    loaded["array"] += 1
    assert (back[:3].tolist(), loaded["lent"].tolist(), loaded["borrowed"].tolist()) == ([2, 2, 1], [2, 1], [2, 3, 4])
