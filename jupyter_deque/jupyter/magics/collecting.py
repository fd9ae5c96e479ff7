"""Takes what a job has saved into a notebook, but never over what its user has changed meanwhile."""

import io
import sys
from collections.abc import Callable
from typing import NamedTuple

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json, patiently
from jupyter_deque.jupyter.magics.output import route_to
from jupyter_deque.jupyter.magics.sending import NOTEBOOK, random_states, settings, variables_now
from jupyter_deque.model.text import listing
from jupyter_deque.payload import environment, saves, variables
from jupyter_deque.payload.cell_changes import Variables, is_frame
from jupyter_deque.payload.module_changes import modules
from jupyter_deque.payload.pickling import Namespace
from jupyter_deque.payload.pieces import Fetch
from jupyter_deque.payload.saves import Manifest

IsTouched = Callable[[str], bool]
"""Whether the user has changed that variable since the cell was run."""


class Results(NamedTuple):
    manifest: Manifest
    values: Namespace
    skipped: dict[str, str]
    fetch: Fetch


def fetch_results(connection: Connection, job: Json) -> Results:
    """Raises NotFound if it saved none."""

    def fetch(name: str) -> bytes:
        return bytes(patiently(connection, "GET", route_to(job, name), lambda response: b"".join(response.chunks())))

    def fetch_piece(digest: str) -> bytes:
        return fetch(f"{saves.PIECES}/{digest}")

    file = io.BytesIO(fetch(saves.FILE))
    manifest = saves.read_manifest(file)
    modules.repeat(manifest.get("imports", {}), keep_own=True)
    return Results(manifest, *saves.load(manifest, fetch_piece, file), fetch_piece)


def rebound_since(namespace: Namespace, then: Namespace) -> IsTouched:
    """For a cell that the notebook has waited for, so that only a thread could have changed anything."""
    missing = object()
    return lambda name: namespace.get(name, missing) is not then.get(name, missing)


def differing_from(namespace: Namespace, before: dict[str, str | None], results: Results) -> IsTouched:
    """`before` has fingerprints. A variable that is as the job left it has been collected before."""
    now, theirs = variables_now(namespace, sorted({*before, *results.values})), Variables(namespace)

    def is_touched(name: str) -> bool:
        if name not in now:
            return name in before and results.manifest.get("notebook") == NOTEBOOK and name in results.values
        fingerprint = now.fingerprint(name)
        if name in before and fingerprint == before[name]:
            return False
        if name not in results.values:
            return True
        theirs.add_value(name, results.values[name])
        return fingerprint != theirs.fingerprint(name)

    return is_touched


def _changed(results: Results) -> set[str]:
    return set(results.manifest.get("changed", results.values))


def _to_keep(namespace: Namespace, results: Results, is_touched: IsTouched) -> tuple[set[str], set[str]]:
    """What the user has changed, and what stays with that: a new optimizer would not train the model that is kept."""
    touched = set(filter(is_touched, [*results.values, *results.manifest.get("deleted", ())]))
    joined = set[str]()
    for group in results.manifest["groups"] if touched else ():
        names = {name for name in group["names"] if name in results.values and not is_frame(results.values[name])}
        if touched & names:
            joined |= (names & namespace.keys()) - touched
    return touched, joined


def _take_surroundings(manifest: Manifest, *, overwrite: bool) -> list[str]:
    """Random state, settings and `os.environ`. Returns the settings and variables of which the user's are kept."""
    states = random_states.read_unmoved()
    random_states.write(
        {
            name: state
            for name, state in manifest.get("random", {}).items()
            if overwrite or states.get(name) == manifest["random_before"][name]
        }
    )
    changes, now = manifest.get("environ", {}), environment.fingerprints()
    touched = [name for name in changes if not overwrite and now.get(name) != manifest["environ_before"][name]]
    environment.apply({name: parts for name, parts in changes.items() if name not in touched})
    kept = [f"${name}" for name in touched if not environment.has(name, changes[name])]
    return kept + settings.take(manifest.get("options", {}), None if overwrite else manifest.get("options_before"))


def take(namespace: Namespace, job_id: int, results: Results, is_touched: IsTouched | None, *, announce: bool) -> bool:
    """Without `is_touched`, it takes all. Returns whether nothing that the job changed was left."""
    manifest, deleted = results.manifest, set(results.manifest.get("deleted", ()))
    touched, joined = _to_keep(namespace, results, is_touched) if is_touched else (set(), set())
    kept = touched | joined
    taken = {name: value for name, value in results.values.items() if name not in kept}
    changed = _changed(results)
    names = [name for name in variables.in_order(taken) if name in changed]
    groups = [group["names"] for group in manifest["groups"] if "format" in manifest]
    failed = modules.take(taken, groups) if namespace is vars(sys.modules["__main__"]) else {}
    namespace.update({variables.as_typed(name): value for name, value in taken.items()})
    for name in deleted - kept:
        namespace.pop(name, None)
    kept_around = _take_surroundings(manifest, overwrite=not is_touched)

    lines = [variables.summary("Brought back", names if announce else [], results.skipped | failed)]
    left = kept & (changed | deleted)
    if left or kept_around:
        yours = sorted(map(variables.as_typed, touched if joined & left else touched & left)) + kept_around
        lines.append(_why_kept(job_id, yours, sorted(joined & left)))
    if said := "\n".join(filter(None, lines)):
        print(said, file=sys.stderr)
    return not left and not kept_around


def _why_kept(job_id: int, touched: list[str], joined: list[str]) -> str:
    also = f" Kept with that, since they share objects: {listing(joined, 60)}." if joined else ""
    return (
        f"Kept yours, which changed after job {job_id} was submitted: {listing(touched, 60)}.{also}\n"
        f"Take the job's with `%deque collect {job_id} --overwrite`, "
        f"or as a dict with `%deque collect {job_id} --into theirs`."
    )
