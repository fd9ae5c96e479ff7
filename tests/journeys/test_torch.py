"""Real torch through a cell's job and through parking, on the CPU."""

import importlib.util

import pytest

from jupyter_deque.payload import arrays, saves, variables
from jupyter_deque.payload.pieces import PIECE_BYTES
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


@pytest.mark.parametrize("to_cpu", [True, False])
def test_a_tensor_on_a_device_is_weighed_unread_and_then_copied_in_pieces(tmp_path, monkeypatch, to_cpu):
    import torch

    weight, reads = torch.ones(PIECE_BYTES // 2, requires_grad=True), []

    class OnGpu:
        """Stands in for a GPU's memory, while every storage says that it is on one."""

        def __getitem__(self, part):
            reads.append(part.stop - part.start)
            return weight.detach().view(torch.uint8)[part]

    pieces = saves.pieces_in(str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(torch.UntypedStorage, "device", torch.device("cuda:99"), raising=False)
        patch.setattr(arrays, "_bytes_of", lambda _: OnGpu())
        packing = variables.Packing({"model": {"weight": weight}, "optimizer": [weight]}, to_cpu=to_cpu)
        packing.add(["model", "optimizer"])
        assert (packing.trials["model"].size > weight.nbytes, reads) == (True, [])
        manifest = saves.pack(packing, pieces)
    loaded, skipped = saves.load(manifest, pieces.fetch)
    (back,) = loaded["optimizer"]
    assert (reads, back.device.type, back.equal(weight), back.requires_grad) == ([PIECE_BYTES] * 2, "cpu", True, True)
    assert (loaded["model"]["weight"] is back, list(skipped)) == (
        True,
        [] if to_cpu else ["the GPU of optimizer, model"],
    )
