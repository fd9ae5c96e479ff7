"""Submitting, for the CLI, the Python API and the server extension alike."""

from __future__ import annotations

import os

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.freezing import freeze, is_frozen, likely_start, question_for
from jupyter_deque.model.errors import FilesNeeded, Invalid
from jupyter_deque.model.raw_spec import add_to, is_job_file, is_path, text_at
from jupyter_deque.submit.gather import gather
from jupyter_deque.submit.shell import Shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_deque.client.code_upload import StepFiles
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
    route: str | None = None,
    source: Json | None = None,
) -> Any:
    """The stored job or flow, or a list for a sweep. The key makes it safe to ask again if the controller dies.

    With `preview`, nothing is stored, and the answer says when it would start. Unless `in_full`, a sweep's jobs
    after the first have only their ids and names. Another `route` takes the same request, as that of schedules does.
    `source` is filled with what was stored of the job's source. Given again, it has the next job run the same.
    """
    origin = _first_look(connection, spec, shell, preview=preview or bool(source)) | {"attachment": attachment}
    route = _route(route, preview) if route else "previews" if preview else f"jobs?brief={int(not in_full)}"
    return _post(connection, route, spec, origin | (source or {}), shell, key, source)


def _route(route: str, preview: bool) -> str:
    return f"previews/{route}" if preview else route


def is_flow(answer: Any) -> bool:
    return isinstance(answer, dict) and "steps" in answer


def _first_look(connection: Connection, spec: Json, shell: Shell, *, preview: bool) -> Json:
    # With a repository, or a template that may name one, the file need not be here.
    name = text_at(spec, "file") or ""
    may_be_fetched = text_at(spec, "source", "git") or (
        spec.get("templates") and not os.path.exists(shell.resolve(name))
    )
    origin = gather({} if may_be_fetched and not is_job_file(name) else spec, shell)
    if is_frozen(spec) and not preview:
        origin |= freeze(connection, likely_start(spec, shell), spec, shell)
    return origin


def _rerun_flow(connection: Connection, flow_id: str, spec: Json, shell: Shell, key: str | None) -> Json:
    """With its file and its code as they are now."""
    from jupyter_deque.client.following import get_flow

    for option in (option for option in ("exact", "without") if spec.get(option)):
        raise Invalid(f"--{option} is for one job. See those of the flow with: deque show {flow_id}")
    flow = get_flow(connection, flow_id)
    origin = gather({"file": flow["file"]} if os.path.exists(flow["file"] or "") else {}, shell)
    spec = {field: value for field, value in spec.items() if field not in ("exact", "without")}
    return dict(_post(connection, f"flows/{flow['id']}/rerun", spec, origin, shell, key))


def rerun(
    connection: Connection,
    job_id: int | str,
    spec: Json,
    shell: Shell,
    key: str | None = None,
    *,
    in_full: bool = False,
    preview: bool = False,
) -> Any:
    """A new job like the old one, changed by `spec`. Unless that had a snapshot, its code is taken as it is now."""
    from jupyter_deque.client.following import get_jobs, is_flow_id, route_of
    from jupyter_deque.submit.conda import find_conda_environments

    if is_flow_id(str(job_id)):
        return _rerun_flow(connection, str(job_id), spec, shell, key)
    if spec.get("run_from"):
        raise Invalid(f"--from names a step of a flow, and {job_id} is none. A flow's id is like f7.")
    path = _route(route_of(job_id), preview)
    old = (job := get_jobs(connection, str(job_id))[0])["spec"]
    if spec.get("exact"):
        from jupyter_deque.client.provenance import software_drift

        origin = gather({}, shell) | {"drift": software_drift(job["provenance"]) if job["provenance"] else []}
        return _post(connection, f"{path}/rerun", _absolute(spec, shell, "output"), origin, shell, key)
    source = spec["source"] if isinstance(spec.get("source"), dict) else {}
    spec = with_full_paths(connection, spec, shell, is_fetched=bool(source.get("git", old["source"]["git"])))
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
    if is_frozen(merged) and (files or source.get("snapshot")) and not preview:
        origin |= freeze(connection, likely_start(merged | {"environment": {}}, shell), merged, shell)
    return _post(connection, f"{path}/rerun?brief={int(not in_full)}", spec, origin, shell, key)


def with_full_paths(connection: Connection, spec: Json, shell: Shell, *, is_fetched: bool) -> Json:
    """Of changes that were typed here, for a job of another folder. Paths in a repository start from its top."""
    spec = _absolute(spec, shell, "output", *([] if is_fetched else ["file", "work_dir"]))
    if (text_at(spec, "source", "git") or "").startswith("."):
        spec["source"] = _absolute(spec["source"], shell, "git")
    if text_at(spec, "environment", "requirements") and not is_fetched:
        spec["environment"] = _absolute(spec["environment"], shell, "requirements")
    if is_path(text_at(spec, "environment", "name") or "") and not is_fetched:
        spec["environment"] = _absolute(spec["environment"], shell, "name")
    if isinstance(inputs := spec.get("inputs"), list):
        from jupyter_deque.client.inputs import anchored

        spec["inputs"] = anchored(connection, inputs, shell.resolve)
    return spec


def _absolute(part: Json, shell: Shell, *keys: str) -> Json:
    return part | {key: shell.resolve(path) for key in keys if (path := text_at(part, key))}


def _as_jobs(answer: Any) -> Any:
    if "names" not in answer:
        return answer
    first = answer["first"]
    alike = {"sweep": first["sweep"], "state": "pending", "ended_at": None}
    return [first, *({"id": id, "name": name, **alike} for id, name in enumerate(answer["names"][1:], first["id"] + 1))]


def _post(
    connection: Connection,
    path: str,
    spec: Json,
    origin: Json,
    shell: Shell,
    key: str | None,
    source: Json | None = None,
) -> Any:
    """Only the controller merges templates and job files, so it may come back for the files that they name."""
    key, origin = key or os.urandom(16).hex(), origin | {"inputs": []}
    preview = path.startswith("previews")
    for rounds_left in reversed(range(MAX_ROUNDS)):
        try:
            answer = connection.request("POST", path, spec | {"origin": origin}, key=key)
            if source is not None and origin.get("code"):
                source |= {field: origin.get(field) for field in ("code", "commit", "dirty")}
            return _as_jobs(answer)
        except FilesNeeded as need:
            if isinstance(folder := need.details.get("folder"), str):  # a rerun counts as typed where the job was
                shell = Shell(folder, shell.python, shell.variables)
            before, steps = origin, need.details.get("steps")
            if isinstance(steps, dict):
                found = _for_steps(connection, steps, origin.get("steps", {}), spec, shell, preview=preview)
                origin = origin | {"steps": found}
            else:
                origin = add_to(origin, _more(connection, need.details, spec, shell, preview=preview))
            # The same code may have been stored anew.
            is_for_code = any("start" in one for one in (steps.values() if isinstance(steps, dict) else [need.details]))
            if (origin == before and not is_for_code) or not rounds_left:
                raise
    raise AssertionError("the last round raises")


def _more(connection: Connection, need: Json, request: Json, shell: Shell, *, preview: bool) -> Json:
    """The part of an origin that the controller has asked for."""
    from jupyter_deque.client.sources import gather_with_source

    if isinstance(start := need.get("start"), dict):
        return freeze(connection, start, need["spec"], shell, is_asked_for=True)
    if isinstance(paths := need.get("inputs"), list):
        from jupyter_deque.client.inputs import gather_inputs

        return gather_inputs(connection, paths, need.get("datasets", []), send=bool(need["send"]))
    if isinstance(asked := need.get("exists"), str):
        return {"existing": {asked: os.path.exists(asked)}}
    if preview:  # it packs and fetches nothing
        spec = need["spec"]
        return gather({"environment": spec["environment"]} if text_at(spec, "source", "git") else spec, shell)
    return gather_with_source(connection, need["spec"], request, shell)


def _step_code(connection: Connection, spec: Json, request: Json, shell: Shell, files: StepFiles) -> Json:
    """By which a resumed flow tells whether the step must run again. For one from a repository, that is its commit."""
    from jupyter_deque.client.sources import gather_with_source

    if text_at(spec, "source", "git"):
        origin = gather_with_source(connection, spec, request, shell)
        return origin | {"step_code": {"its commit": {"digest": origin["commit"]}}}
    return {"step_code": files.of(question_for(likely_start(spec, shell), spec, shell), spec)}


def _for_steps(
    connection: Connection, needs: Json, origins: Json, request: Json, shell: Shell, *, preview: bool
) -> Json:
    """Each step of a flow has an origin of its own, as if it had been typed in the folder of the flow's file."""
    from jupyter_deque.client.code_upload import StepFiles

    origins, files = dict(origins), StepFiles(shell)
    for name, need in needs.items():
        try:
            if need.get("first"):
                origins[name] = _first_look(connection, need["spec"], shell, preview=preview) | {"inputs": []}
            elif need.get("step_code"):
                origins[name] = add_to(origins[name], _step_code(connection, need["spec"], request, shell, files))
            else:
                origins[name] = add_to(origins[name], _more(connection, need, request, shell, preview=preview))
        except Invalid as error:
            raise Invalid(f'Step "{name}": {error.message}') from None
    return origins
