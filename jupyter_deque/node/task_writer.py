"""Turns an order into the folders and files that its keeper needs."""

import dataclasses
import hashlib
import importlib.util
import os
import shutil
import ssl
import sys
from contextlib import suppress
from pathlib import Path

from jupyter_deque.model.node import Paths
from jupyter_deque.node import fence
from jupyter_deque.node.accounts import Account, account_named, find_account, least_account
from jupyter_deque.node.containers import Containers
from jupyter_deque.node.folders import make_private, remove_tree
from jupyter_deque.node.gpus import GpuWatcher
from jupyter_deque.node.job_folder import JobFolder, sockets_of
from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.node.keeper.handle import is_with_an_engine
from jupyter_deque.node.keeper.processes import TASK_MARKER
from jupyter_deque.node.settings import MachineSettings
from jupyter_deque.node.sockets import runtime_folder
from jupyter_deque.protocol.task_file import AccountIds, task_file_of
from jupyter_deque.protocol.tasks import Launch, Order, Place


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    return os.path.dirname(spec.origin) if spec and spec.origin else ""


def account_for(launch: Launch) -> Account:
    """With its groups. It may wait for a directory service."""
    if launch.shared:  # a build that all share is made by whoever defined it, or by nobody where they can't be
        found = find_account(launch.user)
        can_be = found and (found.is_own or (os.geteuid() == 0 and not found.is_system))
        account = found if found and can_be else least_account()
    else:
        account = account_named(launch.user)
    return dataclasses.replace(account, groups=account.group_ids())


class TaskWriter:
    def __init__(
        self, home: Path, store_id: str, settings: MachineSettings, gpus: GpuWatcher, containers: Containers
    ) -> None:
        self._home = home
        self._store_id = store_id
        self._settings = settings
        self._gpus, self._containers = gpus, containers
        programs = {
            "python": sys.executable,
            "shell": shutil.which("bash") or "/bin/sh",
            "payload": str(Path(__file__).resolve().parents[1] / "payload"),
            "pip": _folder_of("pip"),
            "cloudpickle": _folder_of("cloudpickle"),
            "certificates": ssl.get_default_verify_paths().cafile,
        }
        # Agents on one host share the runtime folder, and may run ranks of one job.
        own = f"-{hashlib.sha256(os.fsencode(home)).hexdigest()[:6]}" if settings.is_agent else ""
        self.paths = Paths(home=str(home), runtime=f"{runtime_folder()}/{store_id}{own}", programs=programs)

    def folder(self, place: Place) -> JobFolder:
        return JobFolder(self._home, self._store_id, place)

    def write(self, task: TaskFolder, order: Order, launch: Launch, account: Account, *, fenced: bool) -> None:
        folder = self.folder(order.place)
        if order.place.kind == "builds":
            remove_tree(folder.path)  # the log of the last try, or what a crash left
        folder.prepare(account, order.attempt, launch)
        for build in launch.builds:
            with suppress(FileNotFoundError):
                os.utime(self.folder(Place("builds", build)).ready)
        sockets = sockets_of(self.paths, order.place, order.attempt)
        if launch.terminal:
            make_private(Path(sockets), account)
        content = task_file_of(
            order,
            sockets=sockets,
            log=str(folder.task_log(order.attempt, order.rank) if launch.own_log else folder.log),
            reports=str(folder.reports(order.attempt)),
            log_cap_bytes=self._settings.log_cap_bytes,
            start_deadline_s=self._settings.start_deadline_s,
            account=None
            if account.is_own
            else AccountIds(uid=account.uid, gid=account.gid, groups=account.group_ids()),
            gpu_locks=self._gpus.locks(launch.gpu_ids),
        )
        content["variables"] = launch.variables | {TASK_MARKER: task.name}
        content["cpu_share"] = min(launch.cpus / self._settings.node.cpus, 1)
        content["under_apptainer"] = content["in_container"] and self._containers.is_apptainer
        if fenced and not is_with_an_engine(content):
            content["forbidden_devices"] = fence.forbidden_devices(self._gpus, launch.gpu_ids)
            content["variables"]["CUDA_VISIBLE_DEVICES"] = fence.visible_devices(launch.gpu_ids)
            if not launch.gpu_ids and self._gpus.cuda_version:
                # conda asks a card which CUDA it may install, and with none it would quietly pick CPU packages.
                content["variables"].setdefault("CONDA_OVERRIDE_CUDA", self._gpus.cuda_version)
        if launch.container and content["under_apptainer"]:  # it shows all GPUs, so they are named as on the host
            own = fence.visible_devices(launch.gpu_ids) if fenced else ",".join(map(self._gpus.index, launch.gpu_ids))
            visible = {"CUDA_VISIBLE_DEVICES": own, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
            launch = launch.but(container=launch.container.but(variables=launch.container.variables | visible))
        if launch.container:
            if launch.container.home:
                make_private(Path(launch.container.home), account)
            extra = {
                "gpu_ids": self._gpus.detected(launch.container.gpu_ids),
                "host_cpus": os.cpu_count(),
                "reports": str(folder.reports(order.attempt)),
                "gpu_files": fence.files_for_container(self._gpus, launch.container.gpu_ids),
            }
            content["argv"] = self._containers.prepare(task.name, launch, account, folder, extra)
            content["terminal"] = [*self._containers.terminal(task.name), *launch.terminal]
        os.makedirs(task.path, 0o700, exist_ok=True)
        if launch.secrets:
            task.write("secrets", launch.secrets)
        task.write("task", content)
