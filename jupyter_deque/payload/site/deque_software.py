"""Notes which Python runs a job, and which packages it can import.

This runs as each of a job's Pythons starts. So it imports nothing that isn't loaded already, and goes by the names of
the packages' metadata folders, which hold their versions.
"""

from __future__ import annotations

import os
import sys

NOTED = "DEQUE_SOFTWARE_NOTED"
"""Set by a Python that runs the job's own code, so that the programs which that starts are passed over."""
EXPECTED = "DEQUE_SOFTWARE_EXPECTED"
"""For an exact rerun, a file with what the first job noted."""
MAX_NAMED = 20
_PRIME = 1_000_000_007
_OUR_PROGRAMS_FOR_CODE = ("kernel_start", "ipykernel_start", "cell", "cell_worker", "function_worker", "lab_host")
_TOOLS = ("pip", "venv", "virtualenv", "uv", "ensurepip")


def packages_in(folders: list[str]) -> tuple[dict[str, str], list[str]]:
    """Each one's version by its normal name, and the folders that have any. The first of a name is the one imported."""
    versions: dict[str, str] = {}
    used = []
    for folder in dict.fromkeys(folders):
        try:
            names = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
        except OSError:
            continue
        used += [folder] if names else []
        for name in names:
            package, _, version = name.rpartition(".")[0].partition("-")
            version = version.partition("-")[0] or _version_in(f"{folder}/{name}")
            versions.setdefault(package.lower().replace("_", "-").replace(".", "-"), version)
    return versions, used


def _version_in(egg_info: str) -> str:
    try:
        with open(f"{egg_info}/PKG-INFO" if os.path.isdir(egg_info) else egg_info, errors="replace") as file:
            return next((line[8:].strip() for line in file if line.startswith("Version:")), "")
    except OSError:
        return ""


def drift(before: dict[str, str], now: dict[str, str]) -> list[str]:
    """Each name whose version differs, in words."""
    changed = [name for name in sorted({*before, *now}) if before.get(name) != now.get(name)]
    found = [f"{name} was {before.get(name, 'not installed')}, and is {now.get(name, 'gone')} now" for name in changed]
    return found if len(found) <= MAX_NAMED else [*found[:MAX_NAMED], f"{len(found) - MAX_NAMED} more packages differ"]


def _program() -> tuple[str, bool]:
    """What this Python runs, and whether that is the job's own code rather than a tool or a launcher."""
    first = sys.argv[0] if getattr(sys, "argv", None) else ""
    if first.endswith("/payload/start.py"):
        return sys.argv[1], sys.argv[1] in _OUR_PROGRAMS_FOR_CODE or sys.argv[1].startswith("apps.")
    if first == "-m":
        words = getattr(sys, "orig_argv", ["-m", ""])  # older ones don't say which module
        module = words[words.index("-m") + 1] if "-m" in words else ""
        return f"-m {module}", module not in _TOOLS
    is_script = first.endswith(".py") and ("/site-packages/" not in first or first.endswith("/payload/run_copy.py"))
    return os.path.basename(sys.argv[2] if first.endswith("/payload/run_copy.py") else first), is_script


def _json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(name)}:{_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    if isinstance(value, str):
        text = value if value.isprintable() else ascii(value)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return str(value).lower()


def _report(entry: dict[str, object]) -> None:
    with open(os.environ["DEQUE_REPORTS"], "ab", buffering=0) as file:
        file.write(f"{_json(entry)}\n".encode())


def note() -> None:
    program, is_main = _program()
    packages, folders = packages_in(sys.path)
    python = sys.version.split()[0]
    if is_main:
        os.environ[NOTED] = "1"
    about = {"python": python, "executable": sys.executable, "host": os.uname().nodename, "folders": folders}
    try:
        # A script that runs Python in a loop would otherwise fill the disk with the same list.
        checksum = int.from_bytes(ascii([is_main, sys.prefix, packages]).encode(), "big") % _PRIME
        os.mkdir(f"{os.environ['DEQUE_SOCKETS']}/noted-{checksum:x}")
        _report({"software": {**about, "program": program, "is_main": is_main, "packages": packages}})
    except (OSError, KeyError):
        pass  # it is noted already, or the disk is full, which must not end the job
    if EXPECTED in os.environ:
        _require_as_before(program, is_main, {"Python": python, **packages})


def _require_as_before(program: str, is_main: bool, now: dict[str, str]) -> None:
    import json

    with open(os.environ[EXPECTED], encoding="utf-8") as file:
        before = json.load(file)
    is_the_same_step = (before["program"], before["is_main"]) == (program, is_main)
    if is_the_same_step and (found := drift({"Python": before["python"], **before["packages"]}, now)):
        sentence = f"It cannot be repeated exactly on this node: {'; '.join(found)}."
        os.write(2, f"[deque] {sentence}\n".encode())
        _report({"failure": sentence})
        os._exit(1)
