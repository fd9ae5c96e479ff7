"""Kernels with a CUDA context, against a stub of the driver that can refuse, hang and fail a restore."""

import pytest

from tests.support import wait_for
from tests.support.kernels import kernel, template
from tests.support.nvml import Hardware, card, uuid

pytestmark = pytest.mark.slow

CARD = card(uuid(0, 0))
START_CUDA = """
import ctypes, os
ctypes.CDLL("libcuda.so.1").cuInit(0)
ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
answer, numbers = 42, (n for n in range(3))
"""
USE_CUDA = "ctypes.CDLL('libcuda.so.1').cuCtxSynchronize(); print(answer, 'numbers' in dir())"


def node_with(idle, folder, cuda="none"):
    (hardware := Hardware(folder)).set(CARD, cuda=cuda)
    hardware.add_cuda()
    hardware.attach(idle, switch_timeout="3s").serve()
    return hardware, idle.call("doctor", "--gpu").stdout


def test_a_context_leaves_the_card_for_a_borrower_and_comes_back_after_a_restart(idle, tmp_path):
    assert "Suspended and resumed: passed." in node_with(idle, tmp_path)[1]
    name = template(idle, "quick", "share_after: 1s", gpus=1)
    with kernel(idle, name) as owner, kernel(idle, name) as borrower:
        owner(START_CUDA)
        borrower(START_CUDA)
        assert idle.job(1)["suspended"]["is_bound"]
        idle.kill_controller()
        idle("list")
        assert owner(USE_CUDA) == "42 True\n"
        assert idle.job(2)["state"] == "suspended"
        assert borrower(USE_CUDA) == "42 True\n"


@pytest.mark.parametrize(
    ("fault", "said"), [("refuse", "cuCheckpointProcessLock gave error 801"), ("stall", "no answer in 3 s")]
)
def test_a_kernel_that_the_driver_will_not_move_goes_on_as_it_was(idle, tmp_path, fault, said):
    hardware, _ = node_with(idle, tmp_path)
    with kernel(idle, template(idle, "quick", "share_after: 1s", gpus=1)) as run:
        run(START_CUDA)
        hardware.set(CARD, cuda=fault)
        spare = idle.submit("--gpus", 1, "--queue", "spare", "--", "true")
        wait_for(lambda: said in idle.job(1)["reason"], lambda: f"the refusal of {idle.job(1)}")
        assert run(USE_CUDA) == "42 True\n"
        assert (idle.job(1)["state"], idle.job(spare)["state"]) == ("running", "pending")
        assert said in idle.refused("suspend", 1)


def test_after_a_failed_restore_the_cell_runs_with_the_parked_variables(idle, tmp_path):
    hardware, _ = node_with(idle, tmp_path)
    with kernel(idle, "deque-gpu-1") as run:
        run(START_CUDA)
        idle("suspend", 1)
        idle.until(1, "suspended")
        hardware.set(CARD, cuda="lose")
        ran = run.run("print(answer)")
        assert ran.stream("stdout") == "42\n"
        assert "It could not be resumed: its GPU's driver failed: cuCheckpointProcessRestore gave error 2" in ran.said
        assert "Not restored: numbers" in ran.said


def test_where_the_self_test_has_failed_a_context_is_culled_and_no_kernel_borrows(idle, tmp_path):
    assert "Suspended and resumed: what it had on the card had changed." in node_with(idle, tmp_path, "forget")[1]
    name = template(idle, "quick", "share_after: 1s\nidle_timeout: 3s", gpus=1)
    with kernel(idle, name) as owner, kernel(idle, name) as other:
        owner(START_CUDA)
        other("1")
        ended = idle.job(1)
        assert (ended["state"], "has not passed the self-test" in ended["reason"]) == ("culled", True)
        assert owner("print(answer)") == "42\n"
