"""Docker's and Podman's command lines. Standard library only, like the keeper that runs it."""

import csv
import io
import json
import os
import socket
import struct
import subprocess
from typing import Any

from jupyter_deque.node.keeper import processes

Json = dict[str, Any]
ANSWER_TIMEOUT_S = 120
_CAP_SYS_RESOURCE = 24
_SHARES_PER_CPU = 2560  # the weight of the scope that all plain jobs share, so they leave it its CPUs
INIT = "/deque/payload/init.sh"
_VISIBLE = "NVIDIA_VISIBLE_DEVICES"


class EngineError(Exception):
    pass


def record(*fields: str) -> str:
    """The engines read some values as one CSV record, so a comma in a field needs quotes."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(fields)
    return text.getvalue()


def mount_argument(bind: Json) -> str:
    fields = ["type=bind", f"source={bind['source']}", f"target={bind['target']}"]
    return record(*fields, *(["readonly"] if bind["read_only"] else []))


class Engine:
    def __init__(self, program: str, patience_s: float = ANSWER_TIMEOUT_S) -> None:
        self.program, self._patience_s = program, patience_s

    def __call__(self, *args: str) -> str:
        try:
            done = subprocess.run(
                [self.program, *args], capture_output=True, text=True, errors="replace", timeout=self._patience_s
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise EngineError(getattr(error, "strerror", None) or f"no answer in {self._patience_s:g} s") from None
        if done.returncode:
            raise EngineError(last_words(done.stderr))
        return done.stdout.strip()

    def describe(self) -> Json:
        """Asked of the engine itself, since `docker` may be Podman under another name."""
        return read_info(json.loads(self("info", "--format", "{{json .}}")))

    def open_mount_namespace(self, *, podman: bool) -> int:
        """The one in which it looks up a mount's source. A service or a wrapper may have given it one of its own."""
        try:
            return self._podmans_namespace() if podman else self._dockers_namespace()
        except OSError as error:
            raise EngineError(f"its mounts cannot be reached ({error.strerror})") from None

    def _dockers_namespace(self) -> int:
        address, pid = self("context", "inspect", "--format", "{{.Endpoints.docker.Host}}"), 0
        if address.startswith("unix://"):
            with socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(address.removeprefix("unix://"))
                pid = struct.unpack("iII", daemon.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        return os.open(f"/proc/{pid or 'self'}/ns/mnt", os.O_RDONLY)

    def _podmans_namespace(self) -> int:
        """It has no daemon, so we look at a command of its own, which stays while it has more to print than we read."""
        command = [self.program, "version", "--format", '{{printf "%0200000d" 0}}']
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, pipesize=4096) as podman:
            assert podman.stdout
            podman.stdout.read(1)
            namespace = os.open(f"/proc/{podman.pid}/ns/mnt", os.O_RDONLY)
            podman.stdout.read()
        return namespace


def read_info(info: Json) -> Json:
    """`limits` has those that it can set. A rootless engine is often given the memory controller alone."""
    if info.get("ServerErrors"):  # Docker's client succeeds even so
        raise EngineError(info["ServerErrors"][0])
    if host := info.get("host"):
        rootless = host["security"]["rootless"]
        limits = {"cpu", "memory", "pids"}.intersection(host.get("cgroupControllers") or ())
        limits |= set() if rootless else {"cpu", "memory"}
        return {"podman": True, "rootless": rootless, "limits": limits}
    rootless = any("rootless" in option for option in info.get("SecurityOptions") or ())
    keys = {"cpu": "CpuCfsQuota", "memory": "MemoryLimit", "pids": "PidsLimit"}
    limits = {name for name, key in keys.items() if info.get(key)}
    return {"podman": False, "rootless": rootless, "limits": limits if info.get("CgroupDriver") != "none" else set()}


def last_words(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip() and "--help" not in line]
    return (lines[-1] if lines else "it gave no reason").removeprefix("Error: ").rstrip(".")[-600:]


def container_name(task: str) -> str:
    return f"deque-{task}"


def wants_locked_memory(note: Json) -> bool:
    """An added capability is in effect for root alone. For other users, IPC_LOCK means lifting the limit."""
    return "IPC_LOCK" in note["capabilities"] and note["account"]["uid"] != 0


def can_lift_limits(engine: Json) -> bool:
    """Where the host has given up that right, asking for it would stop the container from starting."""
    with open("/proc/self/status") as status:
        bounds = next(int(line.split()[1], 16) for line in status if line.startswith("CapBnd:"))
    return not engine["rootless"] and bool(bounds >> _CAP_SYS_RESOURCE & 1)


def _user_arguments(account: Json, engine: Json) -> list[str]:
    if engine["rootless"] and not engine["podman"]:
        return ["--user", "0:0"]  # that is the user, seen from inside
    args = ["--user", f"{account['uid']}:{account['gid']}"]
    if engine["rootless"]:
        args.append("--userns=keep-id")
    else:
        args += [f"--group-add={gid}" for gid in account["groups"] if gid != account["gid"]]
    return [*args, "--cap-drop=ALL"] if account["uid"] else args


def _limit_arguments(note: Json, engine: Json) -> list[str]:
    args = ["--ulimit=memlock=-1:-1"] if wants_locked_memory(note) and can_lift_limits(engine) else []
    if "cpu" in engine["limits"] and note["cpus"]:
        args.append(f"--cpus={min(max(note['cpus'], 0.01), note['host_cpus'])}")  # the range that Docker accepts
        args.append(f"--cpu-shares={min(max(round(note['cpus'] * _SHARES_PER_CPU), 2), 2**18)}")
    if "pids" in engine["limits"]:
        args.append(f"--pids-limit={processes.most_for_a_task()}")
    if not note["memory_bytes"]:
        args.append(f"--oom-score-adj={processes.OOM_UNRESERVED}")
    elif "memory" in engine["limits"] and can_lift_limits(engine):
        args.append(f"--oom-score-adj={processes.OOM_RESERVED}")
    if "memory" in engine["limits"] and note["memory_bytes"]:
        args += [f"--memory={note['memory_bytes']}", f"--memory-swap={note['memory_bytes']}"]
    if note["shm_bytes"]:
        args.append(f"--shm-size={note['shm_bytes']}")
    return args


def _gpu_arguments(note: Json, engine: Json) -> list[str]:
    """CUDA images ask for all GPUs through a variable, so it is always set."""
    gpu_ids = note["gpu_ids"]
    if engine["podman"] or not gpu_ids:
        return [*(f"--device=nvidia.com/gpu={gpu_id}" for gpu_id in gpu_ids), f"--env={_VISIBLE}=void"]
    # Docker doesn't know what NVIDIA's hook has allowed, so a `systemctl daemon-reload` would take that away.
    files = [f"--device={path}" for path in note["gpu_files"]]
    return ["--gpus", record(f"device={','.join(gpu_ids)}"), *files, f"--env={_VISIBLE}={','.join(gpu_ids)}"]


def create_arguments(note: Json, engine: Json) -> list[str]:
    args = ["create", "--name", container_name(note["task"]), "--label", f"deque.task={note['task']}", "--pull=never"]
    args += ["--network", note["network"], "--workdir", note["work_dir"], "--security-opt", "no-new-privileges"]
    # SELinux would deny every mount, unless the user's folders and Deque's own were relabelled.
    args += ["--security-opt", "label=disable"]
    args += ["--log-driver", "none"]  # the job's own log has it, with a cap
    args.append("--no-healthcheck")  # an image's check is of its entry point, which is not run
    # Our init signals all that it sees, so it must be first in a namespace of its own, whatever the engine's defaults.
    args += ["--init=false", *(["--pid=private"] if engine["podman"] else [])]
    args += _user_arguments(note["account"], engine)
    args += _limit_arguments(note, engine)
    args += _gpu_arguments(note, engine)
    args += [f"--cap-add={capability}" for capability in note["capabilities"]]
    if note.get("has_private_ports") and not engine["podman"]:
        args.append("--cap-add=SYS_PTRACE")  # or Docker's seccomp profile forbids borrowing a child's socket
    args += [f"--device={device}" for device in note["devices"]]
    args += [f"--env={name}={value}" for name, value in note["variables"].items() if name != _VISIBLE]
    for bind in note["binds"]:
        args += ["--mount", mount_argument(bind)]
    return [*args, "--entrypoint", "/bin/sh", note["image"], INIT, f"{note['umask']:03o}", *note["argv"]]
