"""The stored list of public names. A line is an owner, a colon, and its names."""

from itertools import groupby

from scripts.reference import ROOT, parts

FILE = ROOT / "tests/stored/public-names.txt"
HEADER = """\
# The names that users rely on. `make reference` adds new ones, and never drops one.
# Edit it only for a name that was never released, or a JSON object whose schema is renamed and keeps its fields.
# Among arguments, 1:NAME is a position, and NAME= may be left out.
"""
Pin = tuple[str, str]
"""An owner and one of its names. With an empty name, the owner itself."""


def current() -> set[Pin]:
    return {(owner, name) for part in parts().values() for owner, names in part.names() for name in ["", *names]}


def stored() -> set[Pin]:
    lines = [line.partition(": ") for line in FILE.read_text(encoding="utf-8").splitlines() if line[:1] != "#"]
    return {(owner, name) for owner, _, names in lines for name in ["", *names.split()]}


def as_text(pins: set[Pin]) -> str:
    owners = [
        (owner, " ".join(name for _, name in own).strip()) for owner, own in groupby(sorted(pins), lambda p: p[0])
    ]
    return "".join(f"{owner}: {names}\n" if names else f"{owner}\n" for owner, names in owners)


def store(pins: set[Pin]) -> None:
    FILE.write_text(HEADER + as_text(pins), encoding="utf-8")
