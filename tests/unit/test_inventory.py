import os

import psutil
import pytest

from jupyter_deque.node import inventory


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_cgroup_v2_limits_bind_from_any_level(tmp_path):
    lay_out(tmp_path, {
        "proc/self/cgroup": "0::/a/b\n",
        "sys/fs/cgroup/a/b/cpu.max": "max 100000\n",
        "sys/fs/cgroup/a/cpu.max": "50000 100000\n",
        "sys/fs/cgroup/a/b/memory.max": "1048576\n",
        "sys/fs/cgroup/a/memory.max": "max\n",
    })  # fmt: skip
    assert (inventory.detect_cpus(tmp_path), inventory.detect_memory_bytes(tmp_path)) == (0.5, 1048576)


def test_cgroup_v1_in_a_container_that_sees_only_its_own_folder(tmp_path):
    lay_out(tmp_path, {
        "proc/self/cgroup": "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "25000\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "4096\n",
    })  # fmt: skip
    assert (inventory.detect_cpus(tmp_path), inventory.detect_memory_bytes(tmp_path)) == (0.25, 4096)


def test_without_limits_the_whole_host_is_offered(tmp_path):
    lay_out(tmp_path, {
        "proc/self/cgroup": "4:memory:/\n1:cpu:/\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    })  # fmt: skip
    assert inventory.detect_cpus(tmp_path) == len(os.sched_getaffinity(0))
    assert inventory.detect_memory_bytes(tmp_path) == psutil.virtual_memory().total


@pytest.mark.parametrize(("folder", "kind"), [("home/u", "nfs4"), ("home/local/u", None), ("homely", None)])
def test_a_network_file_system_is_told_by_the_nearest_mount(tmp_path, monkeypatch, folder, kind):
    root = psutil.disk_partitions(all=True)[0]
    table = {"/": "ext4", f"{tmp_path}/home": "nfs4", f"{tmp_path}/home/local": "xfs"}
    mounts = [root._replace(mountpoint=path, fstype=fstype) for path, fstype in table.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert inventory.network_file_system(tmp_path / folder) == kind
