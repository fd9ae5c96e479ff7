"""What an admin can configure, in deque_config.py or on the command line."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable
from typing import Any

from traitlets import Bool, Int, List, TraitError, TraitType, Unicode, default, validate
from traitlets.config import Configurable

from jupyter_deque.machine.machine import MachineSettings
from jupyter_deque.model.base import positive
from jupyter_deque.model.units import parse_cpus, parse_duration, parse_size


class Amount(TraitType[Any, Any]):
    """Text such as `2h` or `16GiB`, held as the number that `parse` makes of it."""

    def __init__(self, parse: Callable[[object], float], written: str | None, *, help: str) -> None:
        self._parse = parse
        super().__init__(written, allow_none=written is None, help=help, config=True)

    def validate(self, obj: object, value: object) -> float:
        try:
            return positive(self._parse(value))
        except ValueError as error:
            raise TraitError(f"{self.name}: {error}") from None


class Controller(Configurable):
    socket = Unicode(help="The path of the Unix socket. Unset: one in a private folder under /tmp.").tag(config=True)
    local = Bool(True, help="Offer this host as a node.").tag(config=True)
    node_name = Unicode(help="The name of this host as a node. Unset: its host name.").tag(config=True)
    gpu_ids = List(
        Unicode(),
        default_value=None,
        allow_none=True,
        help="""The GPUs to offer, by nvidia-smi's number or by UUID, in place of all that are detected.
        An id with no device behind it is a pretend GPU.""",
    ).tag(config=True)
    pretend_gpus = Int(0, min=0, help="How many pretend GPUs to offer where none is detected.").tag(config=True)
    cpus = Amount(parse_cpus, None, help="The CPUs to offer. Unset: all that our cgroup allows.")
    memory = Amount(parse_size, None, help="The memory to offer, such as 64GiB. Unset: all that our cgroup allows.")
    default_time_limit = Amount(parse_duration, "7d", help="The time limit of a job that sets none.")
    start_deadline = Amount(parse_duration, "10m", help="A job that is still starting after this long fails.")
    log_cap = Amount(
        parse_size,
        "2GiB",
        help="Past this size a job runs on, and only the last 64 KiB are added to its log.",
    )
    retention = Amount(
        parse_duration,
        "180d",
        help="""An ended job is deleted after this long, with its log and output folder.
        A folder that was named with --output stays.""",
    )
    gpu_lock_folder = Unicode(
        "/tmp", help="Where jobs lock their GPUs. All controllers on one host must use the same folder."
    ).tag(config=True)

    @default("node_name")
    def _host_name(self) -> str:
        return socket.gethostname().partition(".")[0]

    @validate("gpu_ids")
    def _sound_gpu_ids(self, proposal: Any) -> list[str] | None:
        ids: list[str] | None = proposal["value"]
        for gpu_id in ids or []:
            if not re.fullmatch(r"0|[1-9]\d*|(GPU|MIG)-[\w/-]+", gpu_id):
                raise TraitError(f'gpu_ids: "{gpu_id}" is not a GPU\'s number or UUID. Write them like 0,1.')
        if ids and len(set(ids)) < len(ids):
            raise TraitError("gpu_ids: a GPU is named twice. Name each once.")
        return ids

    def machine(self) -> MachineSettings:
        return MachineSettings(
            name=self.node_name,
            gpu_ids=self.gpu_ids,
            pretend_gpus=self.pretend_gpus,
            cpus=self.cpus,
            memory_bytes=self.memory,
            gpu_lock_folder=self.gpu_lock_folder,
            log_cap_bytes=self.log_cap,
            start_deadline_s=self.start_deadline,
        )
