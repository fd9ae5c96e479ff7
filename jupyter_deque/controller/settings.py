"""What an admin can configure, in deque_config.py or on the command line."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable
from typing import Any

from traitlets import Bool, CaselessStrEnum, Dict, Int, List, TraitError, TraitType, Unicode, default, validate
from traitlets.config import Configurable

from jupyter_deque.machine import inventory
from jupyter_deque.machine.settings import MachineSettings
from jupyter_deque.model.base import positive
from jupyter_deque.model.node import DEFAULT_POOL, Node
from jupyter_deque.model.units import parse_cpus, parse_duration, parse_size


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


class Controller(Configurable):
    socket = Unicode(help="The path of the Unix socket. Unset: one in a private folder under /tmp.").tag(config=True)
    shared = Bool(
        False, help="Admit every local account. Run as root, the controller then runs each job as its submitter."
    ).tag(config=True)
    admin_users = List(Unicode(), help="Admins, besides root and the controller's own account.").tag(config=True)
    admin_groups = List(Unicode(), help="Unix groups whose members are admins.").tag(config=True)
    mount_roots = List(
        Unicode(),
        help="""On a shared controller, the folders beneath which users may mount, such as /data or /scratch/{user}.
        Admins, and their templates and pools, may mount anything.""",
    ).tag(config=True)
    template_folders = List(
        Unicode(), help="Folders of templates (.yaml) and starter notebooks (.ipynb), read at the start."
    ).tag(config=True)
    container_engine = Unicode(help="docker, podman, or a path. Unset: the first of the two on PATH.").tag(config=True)
    container_network = Unicode("host", help="The engine's network for jobs' containers.").tag(config=True)
    build_time_limit = Amount(parse_duration, "2h", help="A pull or a build that takes longer fails its jobs.")
    builds_at_once = Int(2, min=1, help="How many environments a node builds at one time.").tag(config=True)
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
    pool = Unicode(DEFAULT_POOL, help="The pool that this host belongs to.").tag(config=True)
    provider = Unicode(help="Who provides this host, for jobs that ask for a provider.").tag(config=True)
    region = Unicode(help="Where this host is, for jobs that ask for a region.").tag(config=True)
    labels = Dict(Unicode(), help="This host's labels, for jobs that ask for them.").tag(config=True)
    taints = Dict(Unicode(), help="Only jobs that tolerate each of these keys and values run here.").tag(config=True)
    resources = Dict(
        help="""Countable things on this host, each with a number or a list of ids: {"licence": 2, "rig": ["a", "b"]}.
        Gaudi accelerators are declared as "hpu".""",
    ).tag(config=True)
    default_time_limit = Amount(
        parse_duration, None, help="The time limit of a job that sets none. Unset: 7d, or 24h on a shared controller."
    )
    interactive_time_limit = Amount(parse_duration, "2h", help="That of a kernel, shell or JupyterLab that sets none.")
    idle_timeout = Amount(parse_duration, "30m", help="For interactive work, where its template and queue set none.")
    client_timeout = Amount(parse_duration, "30s", help="A kernel or shell that no client attends for this long ends.")
    reserve_after = Amount(
        parse_duration, "30m", help="After this long, the first job that can't start reserves what it needs.", zero=True
    )
    retry_backoff = Amount(parse_duration, "2s", help="The pause before a first retry. It doubles, up to 10m.")
    smtp_host = Unicode(help="The mail server for notices. Unset: no e-mail is sent.").tag(config=True)
    smtp_port = Int(25, min=1, max=65535, help="Usually 25, 587 with starttls, or 465 with tls.").tag(config=True)
    smtp_security = CaselessStrEnum(["none", "starttls", "tls"], "none", help="Certificates are checked.").tag(
        config=True
    )
    smtp_user = Unicode(help="Unset: no login.").tag(config=True)
    smtp_password = Unicode(help="Keep the file that holds it private.").tag(config=True)
    smtp_from = Unicode("deque@localhost", help="The sender of notices.").tag(config=True)
    email_domain = Unicode(help="A user's notices go to USER@DOMAIN, unless the job says otherwise.").tag(config=True)
    email_addresses = Dict(Unicode(), help="Addresses by user, for those that `email_domain` misses.").tag(config=True)
    webhook_url = Unicode(help="Notices are posted here too, unless the job says where they go.").tag(config=True)
    webhook_prefixes = List(
        Unicode(), help="How the webhooks of users who aren't admins must start, such as https://hooks.example.org/."
    ).tag(config=True)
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

    @validate("webhook_url")
    def _is_url(self, proposal: Any) -> str:
        if not re.fullmatch(r"(https?://[!-~]+)?", url := str(proposal["value"])):
            raise TraitError("webhook_url: write a URL that starts with https:// or http://.")
        return url

    @validate("mount_roots")
    def _absolute(self, proposal: Any) -> list[str]:
        for root in proposal["value"]:
            if not root.startswith("/"):
                raise TraitError(f'mount_roots: "{root}" must start with /.')
        return list(proposal["value"])

    @property
    def time_limit_s(self) -> float:
        return float(self.default_time_limit or (86400 if self.shared else 7 * 86400))

    def machine(self) -> MachineSettings:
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
            container_engine=self.container_engine,
            container_network=self.container_network,
            gpu_lock_folder=self.gpu_lock_folder,
            log_cap_bytes=self.log_cap,
            start_deadline_s=self.start_deadline,
        )
