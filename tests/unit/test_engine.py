"""What the engines are told about GPUs and cgroups that the tests' own engines lack."""

import csv

import pytest

from jupyter_deque.node.engine import create_arguments, read_info


def arguments(gpu_ids, *, podman=False, engine=None):
    note = {"task": "t", "network": "host", "work_dir": "/w", "image": "i", "argv": [], "umask": 0, "binds": []}
    note |= {"account": {"uid": 1, "gid": 1, "groups": []}, "capabilities": [], "devices": [], "gpu_ids": gpu_ids}
    note |= {"cpus": 1, "host_cpus": 2, "memory_bytes": 2**30, "shm_bytes": None}
    note["gpu_files"] = ["/dev/nvidia3", "/dev/nvidiactl"] if gpu_ids else []
    note["variables"] = {"NVIDIA_VISIBLE_DEVICES": "all"}
    return create_arguments(note, engine or {"podman": podman, "rootless": False, "limits": set()})


def test_dockers_gpus_are_one_csv_field():
    args = arguments(["GPU-a", "GPU-b"], podman=False)
    assert next(csv.reader([args[args.index("--gpus") + 1]])) == ["device=GPU-a,GPU-b"]


def test_docker_is_told_the_device_files_too_so_that_a_daemon_reload_leaves_them():
    devices = [arg for arg in arguments(["GPU-a"]) if arg.startswith("--device")]
    assert devices == ["--device=/dev/nvidia3", "--device=/dev/nvidiactl"]


def test_podman_gets_a_device_for_each_gpu():
    devices = [arg for arg in arguments(["GPU-a", "GPU-b"], podman=True) if arg.startswith("--device")]
    assert devices == ["--device=nvidia.com/gpu=GPU-a", "--device=nvidia.com/gpu=GPU-b"]


@pytest.mark.parametrize("podman", [False, True])
def test_without_gpus_a_cuda_image_gets_none(podman):
    args = arguments([], podman=podman)
    assert [arg for arg in args if "gpu" in arg.lower() or "NVIDIA" in arg] == ["--env=NVIDIA_VISIBLE_DEVICES=void"]


@pytest.mark.parametrize(
    "info",
    [
        {"SecurityOptions": ["name=rootless"], "CgroupDriver": "systemd", "MemoryLimit": True, "CpuCfsQuota": False},
        {"host": {"security": {"rootless": True}, "cgroupControllers": ["memory", "pids"]}},
    ],
    ids=["docker", "podman"],
)
def test_an_engine_without_the_cpu_controller_limits_memory_alone(info):
    flags = {arg.partition("=")[0] for arg in arguments([], engine=read_info(info))}
    assert flags & {"--cpus", "--memory"} == {"--memory"}
