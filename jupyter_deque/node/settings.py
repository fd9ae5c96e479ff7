"""What an admin has said about this host as a node."""

import re
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from traitlets import Dict, Int, List, TraitError, TraitType, Unicode, default, validate
from traitlets.config import Configurable

from jupyter_deque.model.base import positive
from jupyter_deque.model.node import DEFAULT_POOL, Node
from jupyter_deque.model.units import parse_cpus, parse_duration, parse_size
from jupyter_deque.node import inventory


@dataclass(frozen=True, kw_only=True)
class MachineSettings:
    node: Node
    """Without its GPUs."""
    gpu_ids: list[str] | None
    pretend_gpus: int
    ignored_gpu_programs: list[str]
    gpu_lock_folder: str
    log_cap_bytes: int
    start_deadline_s: float
    switch_timeout_s: float
    container_engine: str
    container_network: str
    is_agent: bool = False


class Amount(TraitType[Any, Any]):
    """Text such as `2h` or `16GiB`, held as the number that `parse` makes of it."""

    def __init__(self, parse: Callable[[object], float], written: str | None, *, help: str, zero: bool = False) -> None:
        self._parse, self._zero = parse, zero
        super().__init__(written, allow_none=written is None, help=help, config=True)

    def validate(self, obj: object, value: object) -> float:
        try:
            return self._parse(value) if self._zero else positive(self._parse(value))
        except ValueError as error:
            raise TraitError(f"{self.name}: {error}") from None


class Host(Configurable):
    """What a controller and an agent both have."""

    socket = Unicode(help="The path of the Unix socket. Unset: one in a private folder under /tmp.").tag(config=True)
    container_engine = Unicode(help="docker, podman, apptainer, or a path. Unset: the first on PATH.").tag(config=True)
    container_network = Unicode("host", help="The engine's network for jobs' containers.").tag(config=True)
    node_name = Unicode(help="The name of this host as a node. Unset: its host name.").tag(config=True)
    gpu_ids = List(
        Unicode(),
        default_value=None,
        allow_none=True,
        help="""The GPUs to offer, by nvidia-smi's number or by UUID, in place of all that are detected.
        An id with no device behind it is a pretend GPU.""",
    ).tag(config=True)
    pretend_gpus = Int(0, min=0, help="How many pretend GPUs to offer where none is detected.").tag(config=True)
    ignored_gpu_programs = List(
        Unicode(),
        help="""Programs, as `ps -e` names them, whose use of a GPU does not keep jobs off it.
        Those that draw, and take under 1 GiB, never do.""",
    ).tag(config=True)
    cpus = Amount(parse_cpus, None, help="The CPUs to offer. Unset: all that our cgroup allows.")
    memory = Amount(parse_size, None, help="The memory to offer, such as 64GiB. Unset: all that our cgroup allows.")
    pool = Unicode(DEFAULT_POOL, help="The pool that this host belongs to.").tag(config=True)
    address = Unicode(
        help="Where a gang's other tasks reach this host. Unset: its address between the controller and agents."
    ).tag(config=True)
    provider = Unicode(help="Who provides this host, for jobs that ask for a provider.").tag(config=True)
    region = Unicode(help="Where this host is, for jobs that ask for a region.").tag(config=True)
    labels = Dict(Unicode(), help="This host's labels, for jobs that ask for them.").tag(config=True)
    taints = Dict(Unicode(), help="Only jobs that tolerate each of these keys and values run here.").tag(config=True)
    resources = Dict(
        help="""Countable things on this host, each with a number or a list of ids: {"licence": 2, "rig": ["a", "b"]}.
        Gaudi accelerators are declared as "hpu".""",
    ).tag(config=True)
    json_logs = Unicode(
        help="""A folder in which to write Deque's own log as JSON lines, in deque.jsonl.
        The controller adds every job's log, in jobs.jsonl."""
    ).tag(config=True)
    switch_timeout = Amount(
        parse_duration, "2m", help="How long the driver may take to move a suspended process off its GPU, or back."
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

    @validate("resources")
    def _units_by_id(self, proposal: Any) -> dict[str, list[str]]:
        units = {}
        for name, given in proposal["value"].items():
            ids = [str(unit) for unit in given] if isinstance(given, list) else str(given).split(",")
            if not isinstance(given, list) and re.fullmatch(r"\d{1,4}", str(given)):
                ids = [str(number) for number in range(int(given))]
            if not all(re.fullmatch(r"[\w.:/-]+", word) for word in [name, *ids]) or len(set(ids)) < len(ids):
                raise TraitError(f"resources: write {name} as a number up to 9999, or as distinct ids such as a,b.")
            units[name] = ids
        return units

    def machine(self, log_cap_bytes: int, start_deadline_s: float) -> MachineSettings:
        node = Node(
            name=self.node_name,
            pool=self.pool,
            cpus=self.cpus or inventory.detect_cpus(),
            memory_bytes=self.memory or inventory.detect_memory_bytes(),
            units=self.resources,
            provider=self.provider or None,
            region=self.region or None,
            labels=self.labels,
            taints=self.taints,
        )
        return MachineSettings(
            node=node,
            gpu_ids=self.gpu_ids,
            pretend_gpus=self.pretend_gpus,
            ignored_gpu_programs=self.ignored_gpu_programs,
            container_engine=self.container_engine,
            container_network=self.container_network,
            gpu_lock_folder=self.gpu_lock_folder,
            log_cap_bytes=log_cap_bytes,
            start_deadline_s=start_deadline_s,
            switch_timeout_s=self.switch_timeout,
            is_agent=isinstance(self, Agent),
        )


class Agent(Host):
    url = Unicode(help="The controller's address, such as https://head:8470.").tag(config=True)
    leave_after = Amount(
        parse_duration,
        None,
        help="""End once it has had neither a job nor its controller for this long, so that a script can switch a rented
        machine off. Unset: never.""",
    )
    token = Unicode(help="From `deque token create --agent`. Keep the file that holds it private.").tag(config=True)
