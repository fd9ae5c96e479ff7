"""Submitting, for the CLI, the Python API and the server extension alike."""

from __future__ import annotations

import os

from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.client.freezing import freeze, is_frozen, likely_start
from jupyter_deque.model.errors import FilesNeeded
from jupyter_deque.model.raw_spec import add_to, is_job_file, is_path, text_at
from jupyter_deque.submit.gather import gather
from jupyter_deque.submit.shell import Shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_deque.model.base import Json

MAX_ROUNDS = 80  # each of a job's templates may name files of its own, and each input may be a path or a data set


def submit(
    connection: Connection,
    spec: Json,
    shell: Shell,
    key: str | None = None,
    *,
    preview: bool = False,
    attachment: str | None = None,
    in_full: bool = False,
) -> Any:
    """The stored job, or a list for a sweep. The key makes it safe to ask again if the controller dies meanwhile.

    With `preview`, nothing is stored, and the answer says when it would start. Unless `in_full`, a sweep's jobs
    after the first have only their ids and names.
    """
    # With a repository, or a template that may name one, the file need not be here.
    name = text_at(spec, "file") or ""
    may_be_fetched = text_at(spec, "source", "git") or (
        spec.get("templates") and not os.path.exists(shell.resolve(name))
    )
    origin = gather({} if may_be_fetched and not is_job_file(name) else spec, shell) | {"attachment": attachment}
    if is_frozen(spec) and not preview:
        origin |= freeze(connection, likely_start(spec, shell), spec, shell)
    return _post(connection, "previews" if preview else f"jobs?brief={int(not in_full)}", spec, origin, shell, key)


def rerun(
    connection: Connection,
    job_id: int | str,
    spec: Json,
    shell: Shell,
    key: str | None = None,
    *,
    in_full: bool = False,
) -> Any:
    """A new job like the old one, changed by `spec`. Unless that had a snapshot, its code is taken as it is now."""
    from jupyter_deque.client.following import get_jobs, is_sweep_id
    from jupyter_deque.submit.conda import find_conda_environments

    path = f"{'sweeps' if is_sweep_id(str(job_id)) else 'jobs'}/{segment(str(job_id).lower())}"
    old = (job := get_jobs(connection, str(job_id))[0])["spec"]
    if spec.get("exact"):
        from jupyter_deque.client.provenance import software_drift

        origin = gather({}, shell) | {"drift": software_drift(job["provenance"]) if job["provenance"] else []}
        return _post(connection, f"{path}/rerun", _absolute(spec, shell, "output"), origin, shell, key)
    # The job runs where the old one did, but these paths were typed here. Those in a repository start from its top.
    source = spec["source"] if isinstance(spec.get("source"), dict) else {}
    is_fetched = source.get("git", old["source"]["git"])
    spec = _absolute(spec, shell, "output", *([] if is_fetched else ["file", "work_dir"]))
    if (text_at(source, "git") or "").startswith("."):
        spec["source"] = _absolute(source, shell, "git")
    if text_at(spec, "environment", "requirements") and not is_fetched:
        spec["environment"] = _absolute(spec["environment"], shell, "requirements")
    if is_path(text_at(spec, "environment", "name") or "") and not is_fetched:
        spec["environment"] = _absolute(spec["environment"], shell, "name")
    if isinstance(inputs := spec.get("inputs"), list):
        from jupyter_deque.client.inputs import anchored

        spec["inputs"] = anchored(connection, inputs, shell.resolve)
    files: Json = {}
    if not old["source"]["snapshot"] and not old["source"]["git"] and not text_at(spec, "source", "git"):
        is_by_sbatch = old["slurm"] and old["source"]["live"]
        is_copied = old["file"] and (is_by_sbatch or old["file"].lower().endswith(".ipynb"))
        file = None if spec.get("command") or (is_copied and not os.path.exists(old["file"])) else old["file"]
        requirements = text_at(old, "environment", "requirements") or ""
        now = {"requirements": requirements} if os.path.exists(requirements) else {}
        if is_path(name := text_at(spec, "environment", "name") or old["environment"]["name"] or ""):
            now["name"] = name
        files = {"file": spec.get("file", file), "work_dir": old["work_dir"], "environment": now}
    # Other templates may name any of them.
    conda = find_conda_environments(shell, text_at(spec, "environment", "name") or "")
    origin = gather(files, shell) | {"conda_environments": conda}
    merged = old | spec | {"source": old["source"] | source, "file": files.get("file", spec.get("file", old["file"]))}
    if is_frozen(merged) and (files or source.get("snapshot")):
        origin |= freeze(connection, likely_start(merged | {"environment": {}}, shell), merged, shell)
    return _post(connection, f"{path}/rerun?brief={int(not in_full)}", spec, origin, shell, key)


def _absolute(part: Json, shell: Shell, *keys: str) -> Json:
    return part | {key: shell.resolve(path) for key in keys if (path := text_at(part, key))}


def _as_jobs(answer: Any) -> Any:
    if "names" not in answer:
        return answer
    first = answer["first"]
    alike = {"sweep": first["sweep"], "state": "pending", "ended_at": None}
    return [first, *({"id": id, "name": name, **alike} for id, name in enumerate(answer["names"][1:], first["id"] + 1))]


def _post(connection: Connection, path: str, spec: Json, origin: Json, shell: Shell, key: str | None) -> Any:
    """Only the controller merges templates and job files, so it may come back for the files that they name."""
    key, origin = key or os.urandom(16).hex(), origin | {"inputs": []}
    for rounds_left in reversed(range(MAX_ROUNDS)):
        try:
            return _as_jobs(connection.request("POST", path, spec | {"origin": origin}, key=key))
        except FilesNeeded as need:
            from jupyter_deque.client.sources import gather_with_source

            if isinstance(folder := need.details.get("folder"), str):  # a rerun counts as typed where the job was
                shell = Shell(folder, shell.python, shell.variables)
            if isinstance(start := need.details.get("start"), dict):
                more = freeze(connection, start, need.spec, shell, is_asked_for=True)
            elif isinstance(paths := need.details.get("inputs"), list):
                from jupyter_deque.client.inputs import gather_inputs

                datasets = names if isinstance(names := need.details.get("datasets"), list) else []
                more = gather_inputs(connection, paths, datasets, send=bool(need.details["send"]))
            elif isinstance(asked := need.details.get("exists"), str):
                more = {"existing": {asked: os.path.exists(asked)}}
            else:
                more = gather_with_source(connection, need.spec, spec, shell)
            before, origin = origin, add_to(origin, more)
            if (origin == before and not start) or not rounds_left:  # the same code may have been stored anew
                raise
    raise AssertionError("the last round raises")
