"""Deque's own units. What a parser returns, its formatter writes back without loss."""

import re
from decimal import Decimal

_NUMBER = r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"
_SECONDS = {
    spelling: seconds
    for seconds, spellings in (
        (Decimal("0.001"), "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for spelling in spellings.split()
}
_BYTES = {"B": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("KMGTP", 1)
    for suffix, base in (("B", 1000), ("iB", 1024))
}
MAX_DURATION_S = 3650 * 86400
MAX_SIZE_BYTES = 2**60


def _text(value: object, kind: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or len(str(value)) > 100:
        raise ValueError(f"this must be {kind}.")
    return " ".join(str(value).lower().split())


def parse_duration(value: object) -> float:
    """Seconds, from `90s`, `1h30m`, `2 days`, `1:30:00` or `2-12:00:00`."""
    examples = "Write it like 90s, 30m, 1h30m, 2d or 1:30:00."
    text = _text(value, "a duration, such as 30m")
    part = rf"{_NUMBER} ?([a-z]+) ?"
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        seconds = Decimal(int(clock[1] or 0) * 86400 + int(clock[2]) * 3600 + int(clock[3]) * 60 + int(clock[4]))
    elif pair := re.fullmatch(r"(\d+):(\d+)", text):
        raise ValueError(f'"{value}" is ambiguous. Write {pair[1]}h{pair[2]}m or {pair[1]}m{pair[2]}s.')
    elif re.fullmatch(_NUMBER, text):
        raise ValueError(f'"{value}" is ambiguous without a unit. Write {text}s, {text}m or {text}h.')
    elif re.fullmatch(f"(?:{part})+", text) and all(u in _SECONDS for _, u in re.findall(part, text)):
        seconds = sum((Decimal(n) * _SECONDS[unit] for n, unit in re.findall(part, text)), Decimal())
    else:
        raise ValueError(f'"{value}" is not a duration. {examples}')
    if seconds > MAX_DURATION_S:
        raise ValueError(f'"{value}" is too long. The longest duration is {format_duration(MAX_DURATION_S)}.')
    return round(float(seconds), 3)


def format_duration(seconds: float) -> str:
    rest_ms, text = round(seconds * 1000), ""
    for unit in "dhm":
        whole, rest_ms = divmod(rest_ms, int(_SECONDS[unit]) * 1000)
        text += f"{whole}{unit}" if whole else ""
    return text + (f"{rest_ms / 1000:g}s" if rest_ms or not text else "")


def rough_duration(seconds: float) -> str:
    """At most two units, for reading."""
    step = 1 if seconds < 3600 else 60 if seconds < 86400 else 3600
    return format_duration(round(max(seconds, 0) / step) * step)


def parse_size(value: object) -> int:
    """Bytes. `512Mi` and `16GiB` are binary; `16G`, `16 gb` and `512m` are decimal."""
    text = _text(value, "a size, such as 16GiB")
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f'"{value}" is ambiguous without a unit. Write {text}MiB or {text}GiB.')
    match = re.fullmatch(rf"{_NUMBER} ?(?:([kmgtp])(i?)b?|b|bytes?)", text)
    if not match:
        raise ValueError(f'"{value}" is not a size. Write it like 512MiB, 16GiB or 1.5GB.')
    size = int(Decimal(match[1]) * _BYTES[f"{(match[2] or '').upper()}{match[3] or ''}B"])
    if size > MAX_SIZE_BYTES:
        raise ValueError(f'"{value}" is too large. The largest size is {format_size(MAX_SIZE_BYTES)}.')
    return size


def format_size(size: int) -> str:
    exact = [unit for unit, factor in _BYTES.items() if size and size % factor == 0]
    unit = max(exact, key=_BYTES.__getitem__, default="B")
    return f"{size // _BYTES[unit]}{unit}"


def rough_size(size: int) -> str:
    """Short, for reading. A size that someone typed comes back as they typed it."""
    if len(exact := format_size(size)) <= 6:
        return exact
    unit = max((u for u in _BYTES if "i" in u and _BYTES[u] <= size), key=_BYTES.__getitem__, default="B")
    return f"{round(size / _BYTES[unit], 1):g}{unit}"


def parse_cpus(value: object) -> float:
    """Cores, to a thousandth, from `2`, `0.5` or `500m`."""
    match = re.fullmatch(rf"{_NUMBER} ?(m?)", _text(value, "a number of CPUs, such as 2 or 0.5"))
    cpus = round(float(match[1]) / (1000 if match[2] else 1), 3) if match else 0
    if not 0 < cpus <= 1e6:
        raise ValueError(f'"{value}" is not a number of CPUs above 0. Write it like 2, 0.5 or 500m.')
    return cpus
