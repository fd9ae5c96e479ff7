"""The values that both sbatch and srun take. Bad input raises ValueError, with a sentence."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import groupby

MAX_HOSTS = 10_000


def number(text: str, least: int = 0) -> int:
    if not re.fullmatch(r"\d{1,9}", text, re.ASCII) or int(text) < least:
        raise ValueError(f"Write a whole number{f' from {least}' if least else ''}.")
    return int(text)


def node_range(text: str) -> tuple[int, int]:
    """`MIN[-MAX]`."""
    least, _, most = text.partition("-")
    return number(least, 1), number(most or least, number(least))


def seconds(text: str) -> int | None:
    """`M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, rounded up to a minute. None is no limit."""
    if text.lower() in ("-1", "infinite", "unlimited"):
        return None
    if not (match := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", text)):
        raise ValueError("Write minutes, H:M:S or D-H:M:S.")
    parts = [int(part) for part in match[2].split(":")]
    scales = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    total = int(match[1] or 0) * 86400 + sum(part * scales[index] for index, part in enumerate(parts))
    return math.ceil(total / 60) * 60 or None


def mebibytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,12})(?:([kmgt])b?)?", text.lower())):
        raise ValueError("Write a whole number of MiB, or one with K, M, G or T, such as 1536M.")
    return math.ceil((int(match[1]) << 10 * "kmgt".index(match[2] or "m")) / 1024)


def counted(text: str) -> tuple[str, int]:
    """`[TYPE:]N`, where the count may be missing."""
    kind, _, last = text.rpartition(":")
    return (kind, number(last)) if last[:1].isdigit() and (kind or last.isdigit()) else (text, 1)


def generic(text: str) -> dict[str, str]:
    """`NAME[[:TYPE]:N],…`, as what follows each name."""
    items = [item.removeprefix("gres:").removeprefix("gres/").partition(":") for item in text.split(",")]
    found = [("gpu" if name.lower() == "gpu" else name, rest or "1") for name, _, rest in items]
    if len(dict(found)) < len(found):
        raise ValueError("A job takes one type of each resource.")
    return {name: rest for name, rest in found if name.lower() not in ("none", "")}


def is_cyclic(distribution: str) -> bool:
    """Across nodes. What follows a colon is about the cores within one."""
    if (first := re.split("[:,]", distribution.lower())[0]) not in ("block", "cyclic", "*", "nopack"):
        raise ValueError("Tasks are laid out as block or cyclic.")
    return first == "cyclic"


def gpu_binding(text: str) -> tuple[str, list[int]]:
    """One of none, per_task, single and map_gpu, and its numbers."""
    kind, _, rest = text.lower().removeprefix("verbose").removeprefix(",").partition(":")
    if kind in ("", "none", "closest"):  # with no CPUs bound, every GPU is as close as another
        return "none", []
    if kind not in ("per_task", "single", "map_gpu"):
        raise ValueError("GPUs are bound as none, closest, per_task:N, single:N or map_gpu:LIST.")
    return kind, [number(item, 0 if kind == "map_gpu" else 1) for item in rest.split(",")]


def exported(text: str) -> tuple[list[str] | None, dict[str, str]]:
    """Of `--export`: the names that are inherited, or None for all, and the variables that it sets."""
    items = [re.sub("[\"']", "", item) for item in re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", text)]
    names = [item for item in items if "=" not in item and item.upper() not in ("NONE", "NIL")]
    return None if "ALL" in map(str.upper, names) else names, dict(item.split("=", 1) for item in items if "=" in item)


def hosts(text: str) -> list[str]:
    """Such as `a,gpu[01-03,7]`."""
    found = []
    for item in re.findall(r"(?:\[[^][]*\]|[^,\s])+", text):
        if not (match := re.fullmatch(r"([^][]*)(?:\[([\d,-]+)\]([^][]*))?", item)):
            raise ValueError("Write names with commas, or like gpu[01-04].")
        if not match[2]:
            found.append(item)
        for first, _, last in (part.partition("-") for part in (match[2].split(",") if match[2] else ())):
            numbers = range(number(first), number(last or first, number(first)) + 1)
            if len(found) + len(numbers) > MAX_HOSTS:
                raise ValueError(f"A list has at most {MAX_HOSTS} nodes.")
            found += [f"{match[1]}{each:0{len(first)}}{match[3]}" for each in numbers]
    return found


def spread(total: int, nodes: int) -> list[int]:
    """As evenly as can be, with more on the first."""
    return [total // nodes + (rank < total % nodes) for rank in range(nodes)]


def repeats(counts: list[int]) -> str:
    """Such as `2(x3),1`."""
    runs = [(count, len(list(run))) for count, run in groupby(counts)]
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def file_name(pattern: str, variables: Mapping[str, str]) -> str:
    """For the script, or for the task that has these variables."""
    if "\\" in pattern:
        return pattern.replace("\\", "")
    job, step = variables["SLURM_JOB_ID"], variables.get("SLURM_STEP_ID")
    index = variables.get("SLURM_ARRAY_TASK_ID", str(2**32 - 2))  # Slurm's number for "none"
    numbers = {"j": job, "J": job, "A": variables.get("SLURM_ARRAY_JOB_ID", job), "a": index, "b": index[-1]}
    numbers |= {"n": variables["SLURM_NODEID"], "t": variables["SLURM_PROCID"]}
    numbers |= {"r": variables.get("SLURM_RESTART_COUNT", "0")} | ({"s": step} if step else {})
    words = {"N": variables["SLURMD_NODENAME"], "u": variables["SLURM_JOB_USER"], "x": variables["SLURM_JOB_NAME"]}
    words |= {"s": "batch", "%": "%"}

    def fill(match: re.Match[str]) -> str:
        if match[2] not in numbers:
            return words.get(match[2], match[0])
        return numbers[match[2]].zfill(min(int(match[1] or 0), 10)) + (f".{step}" if step and match[2] == "J" else "")

    return re.sub(r"%(\d{0,9})(.)", fill, pattern)
