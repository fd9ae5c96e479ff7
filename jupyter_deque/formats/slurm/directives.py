"""What each of sbatch's options becomes. One that would change the result and can't be honoured is refused."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from jupyter_deque.formats.slurm.allocation import Allocation
from jupyter_deque.model.base import Json
from jupyter_deque.model.begin import readable
from jupyter_deque.model.distributed import MAX_NODES
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.slurm import MAX_DIRECTIVES, MAX_TASKS_PER_NODE
from jupyter_deque.model.spec import Spec, merge
from jupyter_deque.model.sweep import ARRAY_INDEX, MAX_SWEEP_JOBS
from jupyter_deque.model.units import format_duration
from jupyter_deque.payload.slurm import values
from jupyter_deque.payload.slurm.options import DIRECTIVE, SBATCH, directive, header_end, over

MAX_DIRECTIVE_CHARS = 100_000  # in all
_JOB_ID = re.compile(r"[0-9]{1,18}(_[0-9]{1,9})?")
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_GPUS = ("gpus", "gpus-per-node", "gpus-per-task")
_COUNTS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu", "mincpus")
_EXCLUSIVE = (_MEMORY, ("cpus-per-task", "cpus-per-gpu"), ("ntasks-per-gpu", "gpus-per-task"))
_HARMLESS = {
    # About accounting, speed, or what sbatch itself does.
    "account", "acctg-freq", "consolidate-segments", "contiguous", "core-spec", "cores-per-socket", "cpu-freq",
    "delay-boot", "extra", "extra-node-info", "get-user-env", "gpu-freq", "gres-flags", "hint", "ignore-pbs",
    "kill-on-invalid-dep", "mcs-label", "mem-bind", "network", "no-kill", "ntasks-per-core", "ntasks-per-socket",
    "oom-kill-step", "oversubscribe", "parsable", "prefer", "profile", "propagate", "quiet", "segment",
    "sockets-per-node", "spread-job", "spread-segments", "stepmgr", "switches", "thread-spec", "threads-per-core",
    "time-min", "use-min-nodes", "verbose", "wait", "wait-all-nodes", "wckey", "wrap",
}  # fmt: skip
_WARNINGS = {
    "nice": "A job's priority is its queue's.",
    "priority": "A job's priority is its queue's.",
    "reservation": "There are no reservations, so the job waits its turn.",
    "clusters": "Use --pool to choose where it runs.",
    "tmp": "Disk space is not reserved.",
}
_MENDS = {
    "container": "Use deque submit --image.",
    "gpus-per-socket": "Use --gpus-per-node.",
    "nodefile": "Use --nodelist.",
    "export-file": "Use --export.",
    "test-only": "Use deque submit --dry-run.",
}
_ECHOES = {
    "account": "JOB_ACCOUNT", "qos": "JOB_QOS", "dependency": "JOB_DEPENDENCY", "distribution": "DISTRIBUTION",
    "cpus-per-gpu": "CPUS_PER_GPU", "gpu-bind": "GPU_BIND", "gpus": "GPUS", "gpus-per-node": "GPUS_PER_NODE",
    "gpus-per-task": "GPUS_PER_TASK", "ntasks-per-core": "NTASKS_PER_CORE", "ntasks-per-gpu": "NTASKS_PER_GPU",
    "ntasks-per-socket": "NTASKS_PER_SOCKET", "threads-per-core": "THREADS_PER_CORE",
}  # fmt: skip


class Directive(NamedTuple):
    place: str
    """What comes before it in a message."""
    name: str
    value: str

    def refusal(self, mend: str) -> Invalid:
        value = f"={self.value[:80]}" if self.value and self.name != "export" else ""
        return Invalid(f"{self.place}--{self.name}{value} is refused. {mend}")


def _array(text: str) -> Json:
    ranges, _, most = text.partition("%")
    indices: set[int] = set()
    listed = 0
    for item in ranges.split(","):
        if not (match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", item)):
            raise ValueError("Write it like 0-15, 1,3,5, 0-15:4 or 0-15%4.")
        found = range(int(match[1]), int(match[2] or match[1]) + 1, step := int(match[3] or 1))
        if not found or (listed := listed + len(found)) > MAX_SWEEP_JOBS:
            raise ValueError(f"An array counts upwards, and has at most {MAX_SWEEP_JOBS} jobs.")
        indices.update(found)
    facts = {"COUNT": len(indices), "MIN": min(indices), "MAX": max(indices), "STEP": 1 if "," in ranges else step}
    variables = {f"SLURM_ARRAY_TASK_{name}": value for name, value in facts.items()}
    spec = {"sweep": {ARRAY_INDEX: sorted(indices)}, "environment": {"variables": variables}}
    return spec | ({"max_running": values.number(most)} if most and values.number(most) else {})


def has_directives(script: str) -> bool:
    return DIRECTIVE.search(script) is not None


def has_command(script: str, name: str) -> bool:
    """Outside comments, and not as part of a path or a name. The # of `$#` or `${#nodes[@]}` starts none."""
    return re.search(rf"(?<![\w/.$]){name}(?![\w/.=-])", re.sub(r"(?<!\S)#.*", "", script)) is not None


def _echo(name: str, value: object) -> Json:
    return {"slurm": {"variables": {f"SLURM_{name}": str(value)}}}


class Directives:
    """A script's `#SBATCH` lines, beneath the `options` of sbatch's command line.

    `queues` and `pools` are those that exist, either of which a partition may name. What depends on nodes or jobs is
    left to the caller: a count from `allocation`, the constraint in `given`, and `dependencies`.
    """

    def __init__(
        self, script: str, name: str, options: Mapping[str, str], *, queues: Collection[str], pools: Collection[str]
    ) -> None:
        self._name = name
        self._queues = queues
        self._pools = pools
        self._amounts: dict[str, int] = {}
        self.warnings: list[str] = []
        self.dependencies: list[tuple[str, str]] = []
        """Each is a field of the spec, and `ID`, `ID_INDEX` or `singleton`."""
        self.spec: Json = {"slurm": {}}
        if unknown := sorted(options.keys() - SBATCH.takes.keys()):
            raise Invalid(f"sbatch has no option --{unknown[0]}.")
        lines = {one.name: one for one in self._find(script)}  # the last of each counts
        self.given = {
            option: Directive("", option, value) if option in options else lines[option]
            for option, value in over({one.name: one.value for one in lines.values()}, dict(options)).items()
        }
        for names in _EXCLUSIVE:
            if len(rivals := [one for one in self.given.values() if one.name in names]) > 1:
                raise rivals[-1].refusal(f"Give only one of --{' and --'.join(one.name for one in rivals)}.")
        for one in self.given.values():
            try:
                self._add(self._translate(one), one)
            except ValueError as error:
                raise one.refusal(str(error)) from None
            if one.name in _ECHOES:
                self._add(_echo(_ECHOES[one.name], one.value), one)
        self.allocation = self._allocation()

    def _allocation(self) -> Allocation:
        amounts = self._amounts
        if named := len(set(self.spec["slurm"].get("only_nodes", ()))):
            if amounts.get("nodes", 0) > named:
                raise self.given["nodelist"].refusal("Name as many nodes as the job takes.")
            amounts = {"nodes": named, "max-nodes": named} | amounts
        if not (allocation := Allocation(amounts)).node_counts():
            counts = [one for one in self.given.values() if one.name in ("nodes", "nodelist", "gres", *_COUNTS, *_GPUS)]
            raise counts[-1].refusal(
                f"No number of nodes suits --{' and --'.join(one.name for one in counts)}. A job has at most "
                f"{MAX_NODES} nodes, with {MAX_TASKS_PER_NODE} tasks on each."
            )
        return allocation

    def _warn(self, one: Directive, mend: str) -> Json:
        self.warnings.append(f"{one.place}--{one.name} is not honoured. {mend}")
        return {}

    def _add(self, part: Json, one: Directive) -> None:
        if part := {key: value for key, value in part.items() if value != {}}:
            self.spec = merge(self.spec, Spec.parse(part, lambda _: f"{one.place}--{one.name}: ").given())

    def _find(self, script: str) -> Iterator[Directive]:
        end, number = header_end(script), 1
        position = chars = options = 0
        for match in DIRECTIVE.finditer(script):
            number += script.count("\n", position, match.start())
            position, place = match.start(), f"{self._name}, line {number}: "
            self._check_size(chars := chars + len(match[0]), options)
            if position >= end or match[1]:
                self._check_size(chars, options := options + 1)
                self.warnings.append(f"{place}as in Slurm, #SBATCH counts only at a line's start, above any command.")
                continue
            try:
                found = directive(match[2])
            except ValueError as error:
                raise Invalid(f"{place}{error}") from None
            self._check_size(chars, options := options + len(found))
            yield from (Directive(f"{place}#SBATCH ", *option) for option in found)

    def _check_size(self, chars: int, options: int) -> None:
        if chars > MAX_DIRECTIVE_CHARS or options > MAX_DIRECTIVES:
            raise TooLarge(
                f"The #SBATCH lines of {self._name} have more than {MAX_DIRECTIVES} options or "
                f"{MAX_DIRECTIVE_CHARS} characters. Remove some."
            )

    def _translate(self, one: Directive) -> Json:
        name, value = one.name, one.value
        match name:
            case "job-name":
                return {"name": value}
            case "comment":
                return {"description": value}
            case "chdir":
                return {"work_dir": value}
            case "partition" | "qos":
                return self._partition(one)
            case "time":
                if (seconds := values.seconds(value)) is None:
                    return self._warn(one, "Every job has a time limit, so the default applies.")
                return {"time_limit": format_duration(seconds)}
            case "output" | "error" | "input":
                return {"slurm": {name: "/dev/null" if value.lower() == "none" else value}}
            case "open-mode" if value[:1].lower() in ("a", "t"):
                mode = value[0].lower()
                return merge({"slurm": {"append": mode == "a"}}, _echo("OPEN_MODE", mode))
            case "open-mode":
                raise ValueError("Write append or truncate.")
            case "export":
                names, variables = values.exported(value)
                part = {"environment": {"variables": variables} if variables else {}}
                if names is None:
                    return part
                passed_on = ",".join([*names, *variables]) or "NONE"  # without values, which may be secret
                return merge(part, {"slurm": {"inherits": names}}, _echo("EXPORT_ENV", passed_on))
            case "hold":
                return {"hold": True}
            case "requeue" | "no-requeue":
                return {"slurm": {"requeue": name == "requeue"}}
            case "array":
                return _array(value)
            case "dependency":
                self.dependencies = _dependencies(value)
                return {}
            case "signal":
                flags, _, rest = value.rpartition(":")
                if flags.upper().strip("BR"):
                    raise ValueError("Write it like USR1@60 or B:USR1@60.")
                signal, _, before = rest.partition("@")
                warning = {"signal": signal, "before": f"{values.number(before or '60') or 1}s"}
                return {"warning": warning, "slurm": {"warns": "shell" if "B" in flags.upper() else "steps"}}
            case "mail-user":
                return {"notify_to": value} if "@" in value else self._warn(one, "Give a whole address.")
            case "mail-type":
                kinds = [re.sub(r"time_limit_\d+", "limit", kind) for kind in value.lower().split(",")]
                if others := [kind for kind in kinds if kind in ("array_tasks", "stage_out", "invalid_depend")]:
                    self._warn(one, f"That is so of {others[0].upper()}; the rest is.")
                return {"notify": [kind for kind in kinds if kind not in others]}
            case "begin":
                return {"begin": readable(value)}
            case _ if name in _HARMLESS:
                return {}
            case _ if name in _WARNINGS:
                return self._warn(one, _WARNINGS[name])
        return self._resource(one)

    def _resource(self, one: Directive) -> Json:
        name, value = one.name, one.value
        match name:
            case "nodes":
                self._amounts["nodes"], self._amounts["max-nodes"] = values.node_range(value)
            case "nodelist" | "exclude":
                return {"slurm": {"only_nodes" if name == "nodelist" else "excluded_nodes": values.hosts(value)}}
            case "exclusive" if not value or value.lower() in ("exclusive", "topo"):
                return {"slurm": {"exclusive": True}}
            case "exclusive":
                raise ValueError("A node is shared with everyone or with nobody. Write --exclusive alone.")
            case "overcommit":
                self._amounts[name] = 1
                return _echo("OVERCOMMIT", 1)
            case "distribution":
                values.is_cyclic(value)
            case "gpu-bind":
                values.gpu_binding(value)
            case "constraint":
                pass
            case "gres" | "licenses":
                generic = values.generic(value)
                gpus = self._gpus("gpus-per-node", generic.pop("gpu")) if "gpu" in generic else {}
                custom = {resource: values.counted(rest)[1] for resource, rest in generic.items()}
                return {"resources": gpus | ({"custom": custom} if custom else {})}
            case _ if name in _GPUS:
                return {"resources": self._gpus(name, value)}
            case _ if name in _COUNTS:
                self._amounts[name] = values.number(value, 1)
            case _ if name in _MEMORY:
                self._amounts[name] = mebibytes = values.mebibytes(value)  # 0 is all of it, which is no limit
                if mebibytes and name != "mem":
                    return _echo(name.upper().replace("-", "_"), mebibytes)
            case _:
                raise ValueError(_MENDS.get(name, "Deque has nothing like it. Remove it."))
        return {}

    def _partition(self, one: Directive) -> Json:
        """Of several, the first that exists."""
        for name in one.value.split(","):
            if name in self._queues:
                return {"queue": name}
            if name in self._pools and one.name == "partition":
                return {"placement": {"pool": name}} | _echo("JOB_PARTITION", name)
        return self._warn(one, f'There is no queue or pool "{one.value[:80]}".')

    def _gpus(self, name: str, value: str) -> Json:
        if "," in value:
            raise ValueError("A job takes one type of GPU.")
        model, count = values.counted(value)
        if self._amounts.setdefault(name, count) != count:
            raise ValueError("Give only one of --gres=gpu and --gpus-per-node.")
        return {"gpu_model": model} if model else {}


def _dependencies(text: str) -> list[tuple[str, str]]:
    fields, found = {"afterok": "after", "afterany": "after_any"}, []
    for item in filter(None, text.lower().split(",")):
        kind, *ids = item.split(":") if ":" in item else ("afterany", item)
        if item != "singleton" and (kind not in fields or not all(map(_JOB_ID.fullmatch, ids))):
            # Starting too early would be worse than not starting.
            raise ValueError("Deque reads afterok:ID, afterany:ID and singleton, joined by commas.")
        found += [(fields[kind], job_id) for job_id in ids]
    return found
