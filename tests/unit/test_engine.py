"""What the engines are told about GPUs, which no engine here can carry out."""

import csv

import pytest

from jupyter_deque.machine.engine import create_arguments


def arguments(gpu_ids, *, podman):
    note = {"task": "t", "network": "host", "work_dir": "/w", "image": "i", "argv": [], "umask": 0, "binds": []}
    note |= {"account": {"uid": 1, "gid": 1, "groups": []}, "capabilities": [], "devices": [], "gpu_ids": gpu_ids}
    note |= {"cpus": None, "memory_bytes": None, "shm_bytes": None, "variables": {"NVIDIA_VISIBLE_DEVICES": "all"}}
    return create_arguments(note, {"podman": podman, "rootless": False, "limits": True})


def test_dockers_gpus_are_one_csv_field():
    args = arguments(["GPU-a", "GPU-b"], podman=False)
    assert next(csv.reader([args[args.index("--gpus") + 1]])) == ["device=GPU-a,GPU-b"]


def test_podman_gets_a_device_for_each_gpu():
    devices = [arg for arg in arguments(["GPU-a", "GPU-b"], podman=True) if arg.startswith("--device")]
    assert devices == ["--device=nvidia.com/gpu=GPU-a", "--device=nvidia.com/gpu=GPU-b"]


@pytest.mark.parametrize("podman", [False, True])
def test_without_gpus_a_cuda_image_gets_none(podman):
    args = arguments([], podman=podman)
    assert [arg for arg in args if "gpu" in arg.lower() or "NVIDIA" in arg] == ["--env=NVIDIA_VISIBLE_DEVICES=void"]
