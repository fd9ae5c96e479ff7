"""The GPU self-test and a driver that goes bad, against the stub. tests/machines has the fence and the container."""

import json
import os
import shutil

import psutil
import pytest

from tests.journeys.test_gpus import SHOW, until_states
from tests.support import command_of, wait_for
from tests.support.nvml import Hardware, card, uuid

pytestmark = pytest.mark.slow
CARDS = card(uuid(3, 0)), card(uuid(1, 1), "NVIDIA L4")


@pytest.fixture
def hardware(tmp_path, idle):
    hardware = Hardware(tmp_path)
    hardware.add_cuda()
    hardware.attach(idle, container_engine="none")
    hardware.set(*CARDS)
    return hardware


def findings(deque, *flags):
    checks = json.loads(deque.call("doctor", "--json", *flags).stdout)["checks"]
    return [(check["level"], check["message"]) for check in checks if "GPU self-test" in check["message"]]


def record(deque):
    file = deque.home / "self-test.json"
    return json.loads(file.read_text()) if file.exists() else {"conditions": [], "outcomes": {}}


def test_each_card_is_tested_once_for_a_driver_and_one_that_is_busy_when_it_is_free(idle, hardware):
    idle.until(job := idle.submit("--gpus", 1, "--", idle.gate("job")), "running")
    first = record(idle)["outcomes"]
    assert {gpu: outcome["unfenced"] for gpu, outcome in first.items()} == {uuid(3, 0): "", uuid(1, 1): ""}
    idle("stop")
    assert idle.succeed("--gpus", 1, "--", SHOW) == "1 PCI_BUS_ID\n"
    assert record(idle)["outcomes"] == first

    hardware.set(*CARDS, driver="590.2")
    wait_for(lambda: "590.2" in record(idle)["conditions"], "a test with the new driver")
    report = idle.call("doctor", "--gpu").stdout
    assert "driver 590.2" in report
    assert f"{uuid(3, 0)} (NVIDIA A100-SXM4-40GB): Not tested." in report
    assert f"{uuid(1, 1)} (NVIDIA L4): With no fence: passed." in report
    both = idle.submit("--gpus", 2, "--", f"cat {idle.home}/self-test.json")
    idle.open("job")
    assert (idle.until(job)["state"], idle.until(both)["state"]) == ("succeeded", "succeeded")
    assert len(json.loads(idle.log(both))["outcomes"]) == 2
    assert not os.listdir(idle.home / "tests")


def test_a_failed_test_names_the_cause_and_only_warns(idle, hardware):
    idle("list")
    for fault, said in {
        "dead": "cuInit gave error 999 (CUDA_ERROR_OF_THE_STUB)",
        "blind": "it saw 2 GPUs, not 1",
        "wrong": "it computed a wrong result",
    }.items():
        hardware.set(*CARDS, cuda=fault)
        assert [(level, said in text) for level, text in findings(idle, "--gpu")] == [("warning", True)] * 2
    assert idle.until(idle.submit("--gpus", 2, "--", "false"))["exit_code"] == 1
    assert idle.succeed("--gpus", 2, "--", SHOW) == "0,1 PCI_BUS_ID\n"
    hardware.set(*CARDS, cuda="sticky")
    assert "it left process 1 on the card" in findings(idle, "--gpu")[0][1]


def test_a_card_that_goes_bad_fails_one_job_and_not_the_queue(idle, hardware):
    hardware.set(CARDS[0])
    idle.until(first := idle.submit("--gpus", 1, "--", f"{idle.gate('first')}; false"), "running")
    waiting = idle("submit", "--gpus", 1, "--sweep", "n=1..3", "--", "true {n}").split()
    hardware.set(CARDS[0], cuda="dead")
    idle.open("first")
    idle.until(first, "failed")
    until_states(idle, "lost")
    wait_for(lambda: idle.json("node", "list")[0]["status"] == "degraded", "the admin to be told")
    assert "It passed before, but now cuInit gave error 999" in idle.json("node", "list")[0]["trouble"]
    wait_for(lambda: {idle.job(job)["state"] for job in waiting} == {"pending"}, "the others to wait")
    hardware.set(CARDS[0])
    assert [level for level, _ in findings(idle, "--gpu")] == ["ok"]
    for job in waiting:
        idle.until(job, "succeeded")


@pytest.mark.parametrize("sign", ["a job fails", "the library is replaced"])
def test_after_a_drivers_upgrade_the_node_takes_no_gpu_job_until_it_is_mended(idle, hardware, sign):
    idle.succeed("--gpus", 1, "--", "true")
    hardware.set(*CARDS, mode="mismatch")
    if sign == "a job fails":
        idle.until(idle.submit("--gpus", 1, "--", "false"), "failed")
    else:
        os.replace(shutil.copy(hardware.library, f"{hardware.library}.new"), hardware.library)
    until_states(idle, "lost", "lost")
    waits = idle.submit("--gpus", 1, "--", "true")
    wait_for(lambda: "reboot" in idle.json("node", "list")[0]["trouble"], "the admin to be told")
    assert idle.succeed("--", "echo CPU") == "CPU\n"
    assert idle.job(waits)["attempts"] == []
    hardware.set(*CARDS)
    idle.until(waits, "succeeded")


def test_a_drained_node_lets_go_of_the_driver_and_finds_what_is_there_afterwards(idle, hardware):
    def holders():
        return [p for p in psutil.Process(idle.pid()).children() if "jupyter_deque.node.nvml" in command_of(p)]

    idle.succeed("--gpus", 1, "--", "true")
    assert holders()
    idle("node", "drain", node := idle.json("node", "list")[0]["name"])
    wait_for(lambda: not holders(), "NVML to be closed")
    hardware.set(card(uuid(3, 0), kind="mig"), card(uuid(5, 0, "MIG"), kind="slice"))
    idle("node", "resume", node)
    wait_for(lambda: [gpu["id"] for gpu in idle.json("gpus")] == [uuid(5, 0, "MIG")], "the slice alone")


def test_declared_cards_do_not_become_pretend_ones_while_the_driver_is_down(idle, hardware):
    hardware.set(*CARDS, mode="error")
    waits = idle.serve("--gpu-ids", "0,1").submit("--gpus", 2, "--", "true")
    assert [(gpu["state"], gpu["pretend"]) for gpu in idle.json("gpus")] == [("lost", False)] * 2
    hardware.set(*CARDS)
    assert idle.until(waits, "succeeded")["attempts"][0]["tasks"][0]["gpu_ids"] == [uuid(3, 0), uuid(1, 1)]


def test_a_desktop_an_ignored_program_and_wsl_keep_no_job_off(idle, hardware):
    own = psutil.Process()
    hardware.attach(idle, container_engine="none", ignored_gpu_programs=[own.name()])
    hardware.set(
        card(uuid(0, 0), pid=-1), card(uuid(1, 1), pid=own.pid), card(uuid(2, 2), use=-2), card(uuid(3, 3), pid=1)
    )
    assert [gpu["state"] for gpu in idle.json("gpus")] == ["free", "free", "free", "outside"]
    assert idle.succeed("--gpus", 3, "--", SHOW) == "0,1,2 PCI_BUS_ID\n"
