"""Variables in a folder.

variables.parked         the manifest: one line of JSON. It is replaced last and at once, so no save is half there
variables.pieces/DIGEST  what its groups need. Any other piece is collected
variables.note           a kernel's: the last job that had this save, and whether cells have run since

In format 1 there are no pieces. The line has no "format", and a pickle for each group follows it, after its size.
"""

from __future__ import annotations

import json
import math
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from . import plots, variables
from .pickling import Namespace, Unpickler
from .pieces import Fetch, PieceFolder, Pieces, sync
from .variables import Group, Packing

FILE = "variables.parked"
PIECES = "variables.pieces"
NOTE = "variables.note"
FORMAT = 2
Manifest = dict[str, Any]
_SIZE = struct.Struct("!Q")


class Loaded(NamedTuple):
    values: Namespace
    skipped: dict[str, str]
    """Why each of the others was not saved, or did not load."""


def own_folder() -> str:
    """Where this kernel or cell saves. Other jobs may have the same output folder, but not this one in it."""
    folder = os.path.join(os.environ["DEQUE_OUTPUT"], os.environ.get("DEQUE_VARIABLES_FOLDER", ""))
    os.makedirs(folder, 0o700, exist_ok=True)
    return folder


def pieces_in(folder: str) -> PieceFolder:
    return PieceFolder(os.path.join(folder, PIECES))


def pack(
    packing: Packing,
    pieces: Pieces,
    groups: Iterable[list[str]] | None = None,
    *,
    most_bytes: float = math.inf,
    **facts: object,
) -> Manifest:
    """Packs these groups, or all. Those that fail, or come after `most_bytes` are full, are in its "skipped"."""
    packed: list[Group] = []
    total = 0
    for names in packing.groups() if groups is None else groups:
        size = packing.size(names)
        if total + size <= most_bytes:
            if not (group := packing.pack(names, pieces)):
                continue
            size = max(size, sum(group["pieces"].values()))
            if total + size <= most_bytes:
                packed.append(group)
                total += size
                continue
        why = f"with the others, it is over {variables.size_in_words(most_bytes)}"
        packing.skip(names, why, unlucky=True)
    skipped = dict(packing.skipped)
    return {"format": FORMAT, "python": sys.version_info[:2], "groups": packed, "skipped": skipped, **facts}


def names_in(manifest: Manifest) -> list[str]:
    return [name for group in manifest["groups"] for name in group["names"]]


def pieces_of(manifest: Manifest | None) -> dict[str, int]:
    """Their sizes, by digest."""
    if not manifest or "format" not in manifest:
        return {}
    groups = [*manifest["groups"], *manifest.get("settings", ()), *manifest.get("older", ())]
    groups += manifest.get("result", ())
    return {digest: size for group in groups for digest, size in group["pieces"].items()}


def commit(folder: str, manifest: Manifest) -> None:
    """Its pieces are in the folder already."""
    pieces, path = pieces_in(folder), os.path.join(folder, FILE)
    if needed := pieces_of(manifest):
        sync(pieces.folder)
    try:
        with open(os.open(f"{path}.part", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(json.dumps(manifest) + "\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(f"{path}.part", path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(f"{path}.part")
    sync(folder)
    pieces.keep_only(needed)


def remove(folder: str) -> None:
    for name in (FILE, NOTE):
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, name))
    pieces_in(folder).keep_only(())


def read_manifest(file: IO[bytes]) -> Manifest:
    """Raises ValueError for what is none."""
    manifest = json.loads(file.readline())
    if not isinstance(manifest, dict) or not {"python", "groups", "skipped"} <= manifest.keys():
        raise ValueError("it is no list of saved variables")
    if manifest.get("format", 1) > FORMAT:
        raise ValueError("a newer version of Deque saved it")
    return manifest


def manifest_in(folder: str) -> Manifest | None:
    """None if there is none that can be read."""
    with suppress(OSError, ValueError), open(os.path.join(folder, FILE), "rb") as file:
        return read_manifest(file)
    return None


def load_groups(groups: Iterable[Group], fetch: Fetch, python: list[int]) -> Loaded:
    loaded = Loaded({}, {})
    for group in groups:
        values, skipped = variables.load_group(group, fetch, python)
        loaded.values.update(values)
        loaded.skipped.update(skipped)
    return loaded


def load(manifest: Manifest, fetch: Fetch, file: IO[bytes] | None = None) -> Loaded:
    """Assigns nothing. Format 1 needs the `file` that the manifest was just read from."""
    if "format" in manifest:
        values, skipped = load_groups(manifest["groups"], fetch, manifest["python"])
    else:
        assert file
        values, skipped = _load_format_1(manifest, file)
    variables.import_submodules(manifest.get("submodules", ()))
    plots.let_figures_draw()
    return Loaded(values, manifest["skipped"] | skipped)


def _load_format_1(manifest: Manifest, file: IO[bytes]) -> Loaded:
    loaded, end = Loaded({}, {}), file.tell()
    for names in manifest["groups"]:
        file.seek(end)
        if not (size := _SIZE.unpack(file.read(_SIZE.size).ljust(_SIZE.size, b"\0"))[0]):
            loaded.skipped.update(dict.fromkeys(names, "saving it did not finish"))
            continue
        end += _SIZE.size + size
        try:
            loaded.values.update(Unpickler(file, manifest["python"]).load())
        except Exception as error:  # unpickling runs the object's own code
            loaded.skipped.update(dict.fromkeys(names, variables.in_words(error)))
    return loaded
