"""How Slurm writes times, sizes, and lists of numbers and hosts."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from itertools import groupby


def duration(seconds: float, *, in_full: bool = False) -> str:
    """`1:05`, `2:01:05` or `3-02:01:05`. In full, the first two are `00:01:05` and `02:01:05`."""
    minutes, second = divmod(max(int(seconds), 0), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days or in_full:
        return f"{f'{days}-' if days else ''}{hour:02}:{minute:02}:{second:02}"
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def moment(when: float | None, unknown: str = "Unknown") -> str:
    return unknown if when is None else time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(when))


def size(mebibytes: int) -> str:
    return f"{mebibytes // 1024}G" if mebibytes and not mebibytes % 1024 else f"{mebibytes}M"


def ranges(numbers: Iterable[str]) -> str:
    """Such as `1-3,05-06`. They keep their order and their zeros."""
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    return ",".join("-".join(run) for run in runs)


def name_and_number(host: str) -> tuple[str, str]:
    name = host.rstrip("0123456789")
    return (name, host[len(name) :]) if re.fullmatch(r"\d{1,18}", host[len(name) :]) else (host, "")


def in_order(hosts: Iterable[str]) -> list[str]:
    return sorted(hosts, key=lambda host: (name_and_number(host)[0], int(name_and_number(host)[1] or -1)))


def host_list(hosts: Iterable[str]) -> str:
    """Such as `a,gpu[1-3]`."""
    items = []
    for (name, _), group in groupby(map(name_and_number, hosts), lambda host: (host[0], bool(host[1]))):
        numbers = [number for _, number in group]
        items += [f"{name}[{ranges(numbers)}]"] if numbers[0] and numbers[1:] else [name + each for each in numbers]
    return ",".join(items)
