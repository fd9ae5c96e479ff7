"""Detected GPUs, through the real NVML bindings."""

import os

import pytest

from tests.support import Deque, wait_for
from tests.support.nvml import Hardware, card

SHOW = "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER"


@pytest.fixture
def hardware(tmp_path, idle):
    hardware = Hardware(tmp_path)
    hardware.attach(idle)
    return hardware


def until_states(deque, *states):
    wait_for(lambda: tuple(gpu["state"] for gpu in deque.api("GET", "gpus")) == states, f"GPUs to be {states}")


def test_a_job_gets_the_card_that_it_asked_for(idle, hardware):
    hardware.set(card("GPU-a", use=7), card("GPU-b", "NVIDIA L4", memory_mib=23034))
    shell = {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "FASTEST_FIRST"}
    assert idle.succeed("--gpus", 1, "--gpu-model", "l4", "--", SHOW, env=shell) == "1 PCI_BUS_ID\n"
    assert idle.succeed("--gpus", 1, "--gpu-memory", "40GB", "--", SHOW) == "0 PCI_BUS_ID\n"
    assert idle.succeed("-t", "gpu-2", "--", SHOW) == "0,1 PCI_BUS_ID\n"
    assert idle.job(3)["attempts"][0]["tasks"][0].items() >= {"gpus": ["0", "1"], "gpu_ids": ["GPU-a", "GPU-b"]}.items()
    assert idle.job(1)["provenance"]["gpus"][0].items() >= {"model": "NVIDIA L4", "driver": "580.1"}.items()
    assert "gpus: model: 1 x NVIDIA L4 -> 1 x NVIDIA A100-SXM4-40GB\n" in idle("diff", 1, 2)
    assert idle.json("rerun", 2, "--exact")["spec"]["resources"]["gpu_model"] == "NVIDIA A100-SXM4-40GB"
    idle.until(4, "succeeded")
    figures = {"model": "NVIDIA A100-SXM4-40GB", "memory_bytes": 40 * 2**30, "utilization_percent": 7, "pretend": False}
    assert idle.json("gpus")[0].items() >= figures.items()
    assert "NVIDIA L4 (22.5GiB)" in idle.refused("submit", "--gpus", 1, "--gpu-memory", "80GB", "--", "true")


@pytest.mark.slow
def test_mig_slices_are_offered_and_unknown_figures_stay_unknown(idle, hardware):
    unknown = {"memory_mib": -1, "use": -1}
    slices = [card(uuid, kind="slice", **unknown) for uuid in ("MIG-1", "MIG-2")]
    hardware.set(card("GPU-a", kind="mig"), *slices, card("GPU-b", "NVIDIA GB10", **unknown))
    gpus = [(gpu["id"], gpu["memory_bytes"], gpu["utilization_percent"]) for gpu in idle.json("gpus")]
    assert gpus == [("MIG-1", None, None), ("MIG-2", None, None), ("GPU-b", None, None)]
    assert "0%" not in idle("gpus")
    assert idle.succeed("--gpus", 1, "--", SHOW) == "MIG-1 PCI_BUS_ID\n"


@pytest.mark.slow
def test_where_cuda_would_number_the_cards_otherwise_a_job_is_given_uuids(idle, hardware):
    hardware.set(card("GPU-b"), card("GPU-a"))
    assert idle.succeed("--gpus", 1, "--", SHOW) == "GPU-b PCI_BUS_ID\n"


@pytest.mark.slow
def test_a_card_that_is_withheld_from_deque_is_no_fault(idle, hardware):
    hardware.set(card("GPU-a", kind="denied"), card("GPU-b"))
    assert idle.succeed("--gpus", 1, "--", SHOW) == "GPU-b PCI_BUS_ID\n"
    assert "nvidia-smi" not in idle("status")


@pytest.mark.slow
def test_gpu_ids_hold_cards_back(idle, hardware):
    hardware.set(card("GPU-a"), card("GPU-b"), card("GPU-c"))
    assert [gpu["id"] for gpu in idle.serve("--gpu-ids", "1,GPU-c").json("gpus")] == ["GPU-b", "GPU-c"]


@pytest.mark.slow
@pytest.mark.parametrize("pid", [os.getpid(), 2**22 + 1], ids=["local", "the host's"])
def test_a_gpu_with_an_outside_process_is_not_handed_out(idle, hardware, pid):
    hardware.set(card("GPU-a", pid=pid), card("GPU-b"))
    assert idle.succeed("--gpus", 1, "--", SHOW) == "1 PCI_BUS_ID\n"
    gpu = idle.json("gpus")[0]
    assert (gpu["state"], gpu["user"]) == ("outside", idle.json("status")["user"] if pid == os.getpid() else None)
    both = idle.submit("-t", "gpu-2", "--", "true")
    assert idle.job(both)["reason"].endswith("has 1 free, 1 used from outside.")
    hardware.set(card("GPU-a"), card("GPU-b"))
    idle.until(both, "succeeded")


@pytest.mark.slow
def test_a_process_that_stays_on_the_gpu_after_a_job_keeps_the_next_one_off(idle, hardware):
    hardware.set(card("GPU-a"))
    first, second = idle.submit("--gpus", 1, "--", idle.gate("first")), idle.submit("--gpus", 1, "--", "true")
    idle.until(first, "running")
    hardware.set(card("GPU-a", pid=os.getpid(), use=99))
    wait_for(lambda: idle.api("GET", "gpus")[0]["utilization_percent"] == 99, "a new reading")
    until_states(idle, "busy")
    idle.open("first")
    idle.until(first)
    assert idle.job(second)["attempts"] == []
    hardware.set(card("GPU-a"))
    idle.until(second, "succeeded")


@pytest.mark.slow
def test_a_card_drops_out_then_nvml_fails_then_hangs(idle, hardware):
    cards = [card("GPU-a"), card("GPU-b"), card("GPU-c")]
    hardware.set(*cards)
    idle.serve("--cpus", 8)
    lasts = idle.submit("--gpus", 1, "--", idle.gate("lasts"))
    hardware.set(cards[0], card("GPU-b", kind="lost"), cards[2])
    until_states(idle, "busy", "lost", "free")
    assert idle.succeed("--gpus", 1, "--", SHOW) == "GPU-c PCI_BUS_ID\n"
    hardware.set(cards[0], cards[2])
    wait_for(lambda: idle.api("GET", "gpus")[2]["index"] == "1", "the third card to be the second")
    assert idle.succeed("--gpus", 1, "--", SHOW) == "1 PCI_BUS_ID\n"
    for mode in ("error", "hang"):
        hardware.set(*cards, mode=mode)
        until_states(idle, "lost", "lost", "lost")
        waits = idle.submit("--gpus", 1, "--", "true")
        assert "3 not answering" in idle.job(waits)["reason"]
        assert "nvidia-smi" in idle("status")
        hardware.set(*cards)
        idle.until(waits, "succeeded")
    idle.open("lasts")
    idle.until(lasts, "succeeded")


@pytest.mark.slow
def test_two_personal_controllers_cannot_share_a_gpu(idle, hardware, tmp_path):
    hardware.set(card("GPU-a"))
    other = hardware.attach(Deque(tmp_path / "other"))
    try:
        other("list")
        idle.until(first := idle.submit("--gpus", 1, "--", idle.gate("first")), "running")
        second = other.submit("--gpus", 1, "--", f"test -e {idle.work}/first.open")
        wait_for(lambda: "used from outside" in other.job(second)["reason"], "the second job to wait")
        idle.open("first")
        other.until(second, "succeeded")
        idle.until(first, "succeeded")
    finally:
        other.close()
