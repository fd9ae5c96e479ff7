"""A script's `#SBATCH` lines, as part of a spec. They keep Slurm's own meanings and units."""

import math
import re
import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.spec import Spec, merge
from jupyter_deque.model.sweep import ARRAY_INDEX, MAX_SWEEP_JOBS
from jupyter_deque.model.text import suggest
from jupyter_deque.model.units import format_duration, format_size

_SHORT = {
    "J": "job-name", "p": "partition", "q": "qos", "A": "account", "N": "nodes", "n": "ntasks",
    "c": "cpus-per-task", "D": "chdir", "o": "output", "e": "error", "C": "constraint", "w": "nodelist",
    "x": "exclude", "H": "hold", "t": "time", "G": "gpus", "a": "array", "d": "dependency", "L": "licenses",
}  # fmt: skip
MAX_DIRECTIVES = 200
MAX_DIRECTIVE_CHARS = 100_000  # in all
_DIRECTIVE = re.compile(r"^([^\S\n]*)#SBATCH\b(.*)", re.IGNORECASE | re.MULTILINE)
_COMMAND = re.compile(r"^[^\S\n]*[^\s#]", re.MULTILINE)
_SRUN = re.compile(r"^[^\S\n]*srun\s", re.MULTILINE)
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_GPUS = ("gpus", "gpus-per-node", "gpus-per-task")
_COUNTS = ("ntasks", "ntasks-per-node", "cpus-per-task", "cpus-per-gpu")
# Those that scripts commonly use, honoured or not: enough to tell a typing slip and to read an abbreviation.
_OPTIONS = {
    *_SHORT.values(), *_MEMORY, *_GPUS, *_COUNTS, "begin", "comment", "core-spec", "cores-per-socket", "deadline",
    "distribution", "exclusive", "export", "gpu-bind", "gres", "gres-flags", "hint", "mail-type", "mail-user", "nice",
    "no-requeue", "ntasks-per-core", "ntasks-per-gpu", "open-mode", "oversubscribe", "requeue", "reservation", "signal",
    "threads-per-core", "time-min", "tmp", "wait", "wait-all-nodes", "wrap",
}  # fmt: skip
_LOG_MEND = "Read the job's output with `deque logs`."
_MENDS = {"output": _LOG_MEND, "error": _LOG_MEND, "constraint": "Use --label or --gpu-model."}


class Directive(NamedTuple):
    line: int
    name: str
    value: str


def slurm_seconds(text: str) -> int | None:
    """`M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, rounded up to a minute. None is no limit."""
    if text.lower() in ("-1", "infinite", "unlimited"):
        return None
    if not (match := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", text)):
        raise ValueError("Write minutes, H:M:S or D-H:M:S.")
    parts = [int(part) for part in match[2].split(":")]
    scales = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86400 + sum(part * scale for part, scale in zip(parts, scales, strict=False))
    return math.ceil(seconds / 60) * 60 or None


def slurm_bytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,12})(?:([kmgt])b?)?", text.lower())):
        raise ValueError("Write a whole number of MiB, or one with K, M, G or T, such as 1536M.")
    kib = int(match[1]) << 10 * "kmgt".index(match[2] or "m")
    return math.ceil(kib / 1024) * 2**20


def _number(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text, re.ASCII):
        raise ValueError("Write a whole number.")
    return int(text)


def _counted(text: str) -> tuple[str, int]:
    """`[type:]N`, where the count may be missing."""
    kind, _, last = text.rpartition(":")
    return (kind, _number(last)) if last[:1].isdigit() and (kind or last.isdigit()) else (text, 1)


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
    return spec | ({"max_running": _number(most)} if most and _number(most) else {})


def has_directives(script: str) -> bool:
    return _DIRECTIVE.search(script) is not None


class Directives:
    """`queues` and `pools` are those that exist, either of which a partition may name."""

    def __init__(self, script: str, name: str, *, queues: Collection[str], pools: Collection[str]) -> None:
        self._name = name
        self._queues = queues
        self._pools = pools
        self.warnings: list[str] = []
        self.spec: Json = {}
        self.variables: dict[str, str] = {}
        """Slurm's own, that the script should see."""
        self._amounts: dict[str, int] = {}
        found = list(self._find(script))
        for directive in found:
            try:
                self._add(self._translate(directive), directive)
            except ValueError as error:
                raise self._refusal(directive, str(error)) from None
        if len(memory := {d.name: d for d in found if d.name in _MEMORY}) > 1:
            raise self._refusal([*memory.values()][-1], "Give only one of --mem, --mem-per-cpu and --mem-per-gpu.")
        if found:
            self._add({"resources": self._totals()}, found[-1])
        if self._amounts.get("ntasks-per-node", self._amounts.get("ntasks", 1)) > 1:  # else it is all the job's CPUs
            self.variables["SLURM_CPUS_PER_TASK"] = str(self._amounts.get("cpus-per-task", 1))
        if srun := _SRUN.search(script):
            line = script.count("\n", 0, srun.start()) + 1
            self.warnings.append(f"{name}, line {line}: there are no job steps, so take srun out of this line.")

    def _refusal(self, directive: Directive, mend: str) -> Invalid:
        given = f"--{directive.name}={directive.value[:80]}"
        return Invalid(f"{self._name}, line {directive.line}: #SBATCH {given} is refused. {mend}")

    def _warn(self, directive: Directive, mend: str) -> Json:
        flag = f"-{directive.name}" if len(directive.name) == 1 else f"--{directive.name}"
        self.warnings.append(f"{self._name}, line {directive.line}: #SBATCH {flag} is not honoured. {mend}".strip())
        return {}

    def _add(self, part: Json, directive: Directive) -> None:
        if part := {key: value for key, value in part.items() if value != {}}:
            self.spec = merge(self.spec, Spec.parse(part, lambda _: f"{self._name}, line {directive.line}: ").given())

    def _find(self, script: str) -> Iterator[Directive]:
        header_end = command.start() if (command := _COMMAND.search(script)) else len(script)
        number = 1
        position = chars = options = 0
        for match in _DIRECTIVE.finditer(script):
            number += script.count("\n", position, match.start())
            position = match.start()
            line = match[0]
            self._check_size(chars := chars + len(line), options)
            try:
                words = shlex.split(
                    re.sub(r"\s#.*", "", match[2]) if '"' not in line else match[2], comments='"' in line
                )
            except ValueError:
                raise Invalid(f"{self._name}, line {number}: a quote is not closed. Close it.") from None
            for directive in self._parse(words, number):
                self._check_size(chars, options := options + 1)
                if position < header_end and not match[1]:
                    yield directive
                else:
                    self._warn(directive, "As in Slurm, it must start its line, above the first command.")

    def _check_size(self, chars: int, options: int) -> None:
        if chars > MAX_DIRECTIVE_CHARS or options > MAX_DIRECTIVES:
            raise TooLarge(
                f"The #SBATCH lines of {self._name} have more than {MAX_DIRECTIVES} options or "
                f"{MAX_DIRECTIVE_CHARS} characters. Remove some."
            )

    def _parse(self, words: list[str], line: int) -> Iterator[Directive]:
        while words:
            word = words.pop(0)
            if word.startswith("--"):
                name, _, value = word[2:].partition("=")
                name = self._in_full(name.lower(), line)
            elif word.startswith("-") and word[1:]:
                name, value = _SHORT.get(word[1], word[1]), word[2:].removeprefix("=")
            else:
                raise Invalid(f'{self._name}, line {line}: "{word[:80]}" is not an option. Write --NAME=VALUE.')
            if not value and words and (words[0] == "-1" or not words[0].startswith("-")):
                value = words.pop(0)
            yield Directive(line, name, value)

    def _in_full(self, name: str, line: int) -> str:
        """As in Slurm, the start of an option will do if no other starts so."""
        options = [name] if name in _OPTIONS or not name else sorted(o for o in _OPTIONS if o.startswith(name))
        if options[1:]:
            raise Invalid(f"{self._name}, line {line}: --{name} is ambiguous. Write --{' or --'.join(options)}.")
        return options[0] if options else name

    def _translate(self, directive: Directive) -> Json:
        name, value = directive.name, directive.value
        match name:
            case "job-name":
                return {"name": value}
            case "comment":
                return {"description": value}
            case "chdir":
                return {"work_dir": value}
            case "partition" | "qos" if value in self._queues:
                return {"queue": value}
            case "partition" if value in self._pools:
                return {"placement": {"pool": value}}
            case "partition" | "qos":
                return self._warn(directive, f'There is no queue or pool "{value}".')
            case "time":
                seconds = slurm_seconds(value)
                if seconds is None:
                    return self._warn(directive, "Every job has a time limit, so the default applies.")
                return {"time_limit": format_duration(seconds)}
            case "nodes" if _number(value.partition("-")[0]) == 1:
                return {}
            case "nodes":
                return self._warn(directive, "The job runs on one node. For more, give --nodes and --framework.")
            case "gres" | "licenses":
                return {"resources": self._generic(value)}
            case "export":
                words = value.split(",")
                if words[0].upper() != "ALL":
                    self._warn(directive, "The job gets all your variables, and those that are set here.")
                return {"environment": {"variables": dict(word.split("=", 1) for word in words if "=" in word)}}
            case "hold":
                return {"hold": True}
            case "requeue":
                return {}  # a preempted job always is
            case "array":
                return _array(value)
            case "dependency":
                return self._dependency(directive)
            case "signal":
                signal, _, before = re.sub("^[BR]+:", "", value, flags=re.IGNORECASE).partition("@")
                return {"warning": {"signal": signal, "before": f"{_number(before or '60')}s"}}
            case "mail-user":
                return {"notify_to": value} if "@" in value else self._warn(directive, "Give a whole address.")
            case "mail-type":
                kinds = [re.sub(r"time_limit_\d+", "limit", kind) for kind in value.lower().split(",")]
                if others := [kind for kind in kinds if kind in ("array_tasks", "stage_out", "invalid_depend")]:
                    self._warn(directive, f"That is so of {others[0].upper()}; the rest is.")
                return {"notify": [kind for kind in kinds if kind not in others]}
            case _ if name in _GPUS:
                return {"resources": self._gpus(name, value)}
            case _ if name in (*_MEMORY, *_COUNTS):
                self._amounts[name] = slurm_bytes(value) if name in _MEMORY else _number(value)
                if name in _MEMORY and not self._amounts[name]:
                    return self._warn(directive, "The node's whole memory is not reserved, but none is denied.")
                return {}
        return self._warn(directive, _MENDS.get(name, "" if name in _OPTIONS else suggest(name, _OPTIONS).strip()))

    def _dependency(self, directive: Directive) -> Json:
        fields, spec = {"afterok": "after", "afterany": "after_any"}, dict[str, list[str]]()
        for kind, *ids in (item.split(":") for item in directive.value.lower().split(",")):
            if kind not in fields or not ids or not all(job_id.isdecimal() for job_id in ids):
                # Starting too early would be worse than not starting.
                raise ValueError("Deque reads afterok:ID and afterany:ID, joined by commas.")
            spec.setdefault(fields[kind], []).extend(ids)
        return spec

    def _gpus(self, name: str, value: str) -> Json:
        if "," in value:
            raise ValueError("A job takes one type of GPU.")
        model, self._amounts[name] = _counted(value)
        return {"gpu_model": model} if model else {}

    def _generic(self, value: str) -> Json:
        resources: Json = {}
        for item in value.split(","):
            name, _, rest = item.partition(":")
            if name.lower() == "gpu":
                resources |= self._gpus("gpus-per-node", rest or "1")
            elif name.lower() != "none":
                resources.setdefault("custom", {})[name] = _counted(rest or "1")[1]
        return resources

    def _totals(self) -> Json:
        amounts, totals = self._amounts, {}
        tasks = amounts.get("ntasks-per-node") or amounts.get("ntasks") or 1
        gpus = amounts.get("gpus-per-node") or amounts.get("gpus") or amounts.get("gpus-per-task", 0) * tasks
        cpus = amounts.get("cpus-per-gpu", 0) * gpus or amounts.get("cpus-per-task", 1) * tasks
        memory = amounts.get("mem") or amounts.get("mem-per-cpu", 0) * cpus or amounts.get("mem-per-gpu", 0) * gpus
        if amounts.keys() & set(_GPUS):
            totals["gpus"] = gpus
        if amounts.keys() & set(_COUNTS):
            totals["cpus"] = cpus
        return totals | ({"memory": format_size(memory)} if memory else {})
