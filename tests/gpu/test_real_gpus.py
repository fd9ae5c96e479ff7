"""What only a real card can show: `make test-gpu`. Run it as root under systemd to check the fence too."""

import json
import sys

import pytest

from jupyter_deque.payload import gpu_check
from tests.support import Deque, need, wait_for
from tests.support.kernels import kernel

HOLD = (
    "import ctypes, time; cuda = ctypes.CDLL('libcuda.so.1'); context = ctypes.c_void_p(); "
    "assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0); "
    "print('holding', flush=True); time.sleep(9999)"
)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    need("nvidia-smi")
    deque = Deque(tmp_path_factory.mktemp("gpus"))
    del deque.env["DOCKER_HOST"]  # this host's own engine and toolkit are under test
    yield deque
    deque.close()


def free(host):
    gpus = [gpu for gpu in host.json("gpus") if gpu["state"] == "free" and not gpu["pretend"]]
    assert gpus, host("gpus")
    return gpus


def test_each_free_card_passes_the_self_test(host):
    checks = json.loads(host.call("doctor", "--gpu", "--json").stdout)["checks"]
    print(*(check["message"] for check in checks), sep="\n")
    for gpu in free(host):
        assert [check["level"] for check in checks if gpu["id"] in check["message"]] == ["ok"]


def test_jobs_side_by_side_each_compute_on_the_card_that_they_were_given(host):
    line = f"{host.gate('all')}; {sys.executable} {gpu_check.__file__} $(cat uuid-$DEQUE_JOB_ID)"
    jobs = [host.submit("--gpus", 1, "--cpus", 0.1, "--", line) for _ in free(host)]
    for job in jobs:
        host.write(f"uuid-{job}", host.until(job, "running")["attempts"][0]["tasks"][0]["gpu_ids"][0])
    host.open("all")
    for job in jobs:
        host.until(job, "succeeded")


def test_a_cancelled_job_leaves_its_card_empty(host):
    before = len(free(host))
    host.until_logged(job := host.submit("--gpus", 1, "--", sys.executable, "-c", HOLD), "holding")
    host("cancel", job)
    host.until(job, "cancelled")
    wait_for(lambda: sum(gpu["state"] == "free" for gpu in host.json("gpus")) == before, "its card to be free")


def test_a_kernel_leaves_its_card_empty_while_it_is_suspended_and_keeps_what_it_had_there(host):
    assert "Suspended and resumed: passed." in host.call("doctor", "--gpu").stdout
    with kernel(host, "deque-gpu-1") as run:
        run(HOLD.partition("print")[0] + "assert not cuda.cuCtxSetCurrent(context)")
        run("address, word = ctypes.c_uint64(), ctypes.c_uint32(); four = ctypes.c_size_t(4)")
        run("cuda.cuMemAlloc_v2(ctypes.byref(address), four); cuda.cuMemsetD32_v2(address, 7, ctypes.c_size_t(1))")
        job = int(run("import os; print(os.environ['DEQUE_JOB_ID'])\n%deque suspend"))
        host.until(job, "suspended", timeout=200)
        host.succeed("--gpus", len(free(host)), "--", "true")
        assert run("cuda.cuMemcpyDtoH_v2(ctypes.byref(word), address, four); print(word.value)") == "7\n"


def test_cuda_sees_only_a_fenced_jobs_own_card_whatever_its_variables(host):
    if not (enforcement := host.json("node", "list")[0]["enforcement"])["fence"]:
        pytest.skip(enforcement["summary"])
    count = "import ctypes; c = ctypes.CDLL('libcuda.so.1'); n = ctypes.c_int(); c.cuInit(0); "
    count += "c.cuDeviceGetCount(ctypes.byref(n)); print(n.value)"
    for gpus in (0, 1):
        assert (
            host.succeed("--gpus", gpus, "--", "env", "-u", "CUDA_VISIBLE_DEVICES", sys.executable, "-c", count)
            == f"{gpus}\n"
        )
