"""Real torch through a cell's job and through parking, on the CPU."""

import importlib.util
import io

import pytest

from jupyter_deque.payload import variables
from tests.support.kernels import kernel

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


def test_tensors_on_a_device_come_back_on_the_cpu_and_still_joined():
    import torch

    class OnGpu(torch.Tensor):
        """Stands in for a GPU's tensor: it only says that it is on one."""

        device = torch.device("cuda:0")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    weight = torch.ones(2).as_subclass(OnGpu).requires_grad_()
    namespace, file, loaded = {"model": {"weight": weight}, "optimizer": [weight]}, io.BytesIO(), {}
    packing = variables.Packing(namespace, to_cpu=True)
    packing.add(namespace)
    packing.write(file)
    file.seek(0)
    variables.load(file, variables.read_head(file), loaded)
    (back,) = loaded["optimizer"]
    assert (back.device.type, back.tolist(), back.requires_grad) == ("cpu", [1, 1], True)
    assert loaded["model"]["weight"] is back
