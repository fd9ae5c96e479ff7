"""Services, for the CLI, the Python API and the server extension alike."""

import os
import re
import time

from jupyter_deque.client import following, submission
from jupyter_deque.client.connection import Connection, query, segment
from jupyter_deque.client.following import Json
from jupyter_deque.model.errors import Conflict, Invalid, NotFound
from jupyter_deque.model.raw_spec import text_at, value_at
from jupyter_deque.submit.shell import Shell

LOOK_EVERY_S = 0.1
_FUNCTION = re.compile(r"(.+\.py):(.*)", re.IGNORECASE)


def route_of(name: str) -> str:
    return f"services/{segment(name)}"


def get_service(connection: Connection, name: str) -> Json:
    return dict(following.patiently(connection, "GET", route_of(name)))


def names_a_function(what: str) -> bool:
    """Whether it is like model.py:predict, and no line for the shell, such as `uvicorn app.py:app`."""
    match = _FUNCTION.fullmatch(what)
    return match is not None and (len(what.split()) == 1 or os.path.isfile(match[1]))


def with_function(spec: Json, shell: Shell) -> Json:
    """Its file may be written as model.py:predict."""
    file = text_at(spec, "file") or ""
    if not (match := _FUNCTION.fullmatch(file)) or os.path.exists(shell.resolve(file)):
        return spec
    return spec | {"file": match[1], "service": (spec.get("service") or {}) | {"function": match[2]}}


def up(connection: Connection, name: str, spec: Json, shell: Shell, *, replace: bool = True) -> Json:
    """With nothing to run, one that exists takes its code as it is now, and keeps what `spec` doesn't change."""
    if "/" in name:
        raise Invalid("You can start or update only a service of your own. Give its name alone.")
    spec, given = with_function(spec, shell), {"name": name, "replace": int(replace)}
    names_nothing = not spec.get("file") and not spec.get("command")
    old = _find(connection, name) if names_nothing and replace else None
    if names_nothing and not old and re.search(r"\.(py|ipynb|ya?ml)(:|$)", name):
        raise Invalid(f"The service's name comes before its file: deque service up NAME {name}")
    if names_nothing and replace and not old and not spec.get("templates"):
        raise Invalid(f"There is no service {name} to update. To make it, give a file, or a command after `--`.")
    if old:
        from jupyter_deque.model.spec import Spec, merge  # pydantic would slow every other command

        git = value_at(spec, "source", "git") or text_at(old["spec"], "source", "git")
        changes = submission.with_full_paths(connection, spec, shell, is_fetched=bool(git))
        spec = merge(old["spec"], Spec.parse(changes).model_dump(mode="json", exclude_unset=True))
        shell, given = Shell(old["folder"], shell.python, shell.variables), given | {"like": 1}
    return dict(submission.submit(connection, spec | {"kind": "service"}, shell, route=f"services{query(**given)}"))


def _find(connection: Connection, name: str) -> Json | None:
    try:
        return dict(connection.request("GET", route_of(name)))
    except NotFound:
        return None


def wait_until_ready(connection: Connection, name: str) -> Json:
    """Until its latest version has been. Raises a DequeError with the end of the log, if that fails."""
    while True:
        service = get_service(connection, name)
        failure = service["failure"]
        if service["state"] == "failing" or (failure and failure["version"] > service["version"]):
            log = f"\nThe end of its log:\n{service['log_tail']}" if service["log_tail"] else ""
            raise Conflict(f"Service {name}: {service['reason']}{log}")
        if service["state"] in ("ready", "asleep"):
            return service
        time.sleep(LOOK_EVERY_S)


def jobs_with_logs(service: Json) -> list[int]:
    jobs = {service["log_job"], service["failure"] and service["failure"]["job"]}
    return sorted(filter(None, jobs | {replica["job"] for replica in service["replicas"] if replica["node"]}))


def signed_in_url(connection: Connection, name: str) -> str:
    service = get_service(connection, name)
    return str(connection.request("POST", "app-tickets", {"service": f"{service['user']}/{service['name']}"})["url"])
