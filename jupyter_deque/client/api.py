"""The Python API."""

from __future__ import annotations

import codecs
import json
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from jupyter_deque.client import catalog, following, submission
from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.client.following import Json
from jupyter_deque.client.options import put, spec_of
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.units import format_duration, parse_duration
from jupyter_deque.wire.shell import Shell

if TYPE_CHECKING:
    from jupyter_deque.model.job import State

__all__ = ["Client", "DequeError", "Job"]

StrPath = str | os.PathLike[str]
RUNNABLE = (".py", ".sh", ".ipynb", ".yaml", ".yml")


class Job:
    """A handle on a job. Until the job has ended, each property that can change asks the controller."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: int = info["id"]
        self.name: str = info["name"]

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.name!r}: {self._info['state']}>"

    def info(self) -> Json:
        """All that `deque show --json` gives."""
        if not self._info["ended_at"]:
            self._info = following.get_job(self._connection, self.id)
        return self._info

    @property
    def state(self) -> State:
        state: State = self.info()["state"]
        return state

    @property
    def reason(self) -> str:
        """Why it waits, or why it ended."""
        return str(self.info()["reason"])

    @property
    def exit_code(self) -> int | None:
        code: int | None = self.info()["exit_code"]
        return code

    @property
    def ended(self) -> bool:
        return self.info()["ended_at"] is not None

    @property
    def estimated_start(self) -> datetime | None:
        moment = self.info()["estimated_start"]
        return datetime.fromisoformat(moment) if moment else None

    def wait(self, timeout: float | str | timedelta | None = None) -> Job:
        """Wait for its end, however it ends. Raises TimeoutError after `timeout`; a number is seconds."""
        self._info = following.wait_for_end(self._connection, self.id, _seconds(timeout))
        if not self._info["ended_at"]:
            raise TimeoutError(f"Job {self.id} is still {self._info['state']}. {self._info['reason']}".strip())
        return self

    def logs(self) -> str:
        """Its log so far."""
        return b"".join(following.read_log(self._connection, self.id)).decode(errors="replace")

    def follow(self) -> Iterator[str]:
        """Its log, piece by piece as it is written, until the job ends."""
        return codecs.iterdecode(following.read_log(self._connection, self.id, follow=True), "utf-8", "replace")

    def cancel(self) -> Job:
        """Returns at once; `wait` returns when its processes are gone."""
        return self._act("cancel")

    def extend(self, duration: str | timedelta) -> Job:
        """Add to its time limit."""
        return self._act("extend", _plain({"duration": duration}))

    def rerun(self, *, resume: bool = False, **options: Any) -> Job:
        """A new job like this one. With `resume`, it starts with a copy of this one's output."""
        spec = _plain(spec_of(options)) | {"resume": resume}
        return Job(self._connection, _warned(submission.rerun(self._connection, self.id, spec, _shell())))

    def outputs(self) -> list[str]:
        """The files in its output folder."""
        return [file["path"] for file in self._connection.request("GET", f"jobs/{self.id}/outputs")]

    def fetch(self, folder: StrPath) -> list[str]:
        """Copy its output folder's contents into `folder`, and return their paths."""
        return following.fetch(self._connection, self.id, os.fspath(folder))

    def delete(self) -> None:
        """Delete an ended job, with its log and output."""
        self._connection.request("DELETE", f"jobs/{self.id}")

    def _act(self, action: str, body: Json | None = None) -> Job:
        self._info = self._connection.request("POST", f"jobs/{self.id}/{action}", body)
        return self


class Client:
    """Finds the controller as the `deque` command does, unless given its `url`."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(url, token)

    def submit(
        self,
        what: StrPath | Sequence[str] | None = None,
        *,
        args: str | Sequence[object] = (),
        spec: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Job:
        """Queue a file, a line for the shell, or a program and its arguments.

        It runs as if typed here, with this Python first on PATH. The keywords are the options of
        `deque submit`, such as `gpus=1`, `time="2h"`, `templates=["gpu-1"]` and `parameters={"lr": 0.1}`.
        They win over `spec`, which may hold any field. A refusal raises DequeError.
        """
        values = _plain(dict(spec or {}))
        for field, value in _plain(_target(what) | spec_of(options)).items():
            put(values, field, value)
        if args:
            values["args"] = shlex.split(args) if isinstance(args, str) else [str(arg) for arg in args]
        return Job(self._connection, _warned(submission.submit(self._connection, values, _shell())))

    def job(self, id: int) -> Job:
        return Job(self._connection, following.get_job(self._connection, id))

    def jobs(
        self,
        *,
        all: bool = False,
        state: str | None = None,
        user: str | None = None,
        limit: int | None = None,
    ) -> list[Job]:
        """As `deque list`: oldest first, and by default the active jobs and those that ended last."""
        found = following.list_jobs(self._connection, all=all, state=state, user=user, limit=limit)
        return [Job(self._connection, info) for info in found]

    def gpus(self) -> list[Json]:
        """Every GPU: who has it, how busy it is, and until when."""
        return list(self._connection.request("GET", "gpus"))

    def templates(self) -> list[Json]:
        return list(self._connection.request("GET", "templates"))

    def template(self, name: str) -> Json:
        return dict(self._connection.request("GET", f"templates/{segment(name)}"))

    def set_template(
        self,
        name: str,
        spec: Mapping[str, Any] | StrPath | None = None,
        *,
        users: Sequence[str] | None = None,
        groups: Sequence[str] | None = None,
        notebook: StrPath | None = None,
    ) -> Json:
        """Create or change a template, from a spec or the path of its YAML. What isn't given stays."""
        file, values = (None, spec) if isinstance(spec, Mapping) else (_plain(spec), None)
        fields = _plain({"spec": values, "users": users, "groups": groups})
        return _warned(catalog.set_template(self._connection, name, file, _plain(notebook), **fields))

    def clone_template(self, name: str, new_name: str) -> Json:
        return dict(self._connection.request("POST", f"templates/{segment(name)}/clone", {"name": new_name}))

    def export_template(self, name: str) -> str:
        """Its YAML."""
        return str(self._connection.request("GET", f"templates/{segment(name)}/export")["text"])

    def delete_template(self, name: str) -> None:
        self._connection.request("DELETE", f"templates/{segment(name)}")

    def new_notebook(self, template: str, path: StrPath | None = None) -> str:
        """Create a notebook that runs on `template`, from its starter, and return its path."""
        return catalog.new_notebook(self._connection, template, _plain(path))

    def environments(self) -> list[Json]:
        return list(self._connection.request("GET", "environments"))

    def set_environment(self, name: str, file: StrPath) -> Json:
        """Define an environment from a conda YAML or a requirements file."""
        return _warned(catalog.set_environment(self._connection, name, os.fspath(file)))

    def delete_environment(self, name: str) -> None:
        self._connection.request("DELETE", f"environments/{segment(name)}")

    def pools(self) -> list[Json]:
        return list(self._connection.request("GET", "pools"))

    def set_pool(self, name: str, **settings: Any) -> Json:
        """Create a pool, or replace these of its settings, such as `bind_mounts` and `variables`."""
        return dict(self._connection.request("PUT", f"pools/{segment(name)}", _plain(settings)))

    def queues(self) -> list[Json]:
        return list(self._connection.request("GET", "queues"))


def _shell() -> Shell:
    return Shell(python=sys.executable)


def _warned(answer: Json) -> Json:
    for warning in answer["warnings"]:
        warnings.warn(warning, stacklevel=3)
    return answer


def _target(what: StrPath | Sequence[str] | None) -> Json:
    if what is None:
        return {}
    if isinstance(what, os.PathLike):
        return {"file": what}
    if not isinstance(what, str):
        return {"command": what}
    if what.lower().endswith(RUNNABLE) and (" " not in what or os.path.isfile(what)):
        return {"file": what}
    first, *rest = what.split() or [""]
    if first.lower().endswith(RUNNABLE) and not re.search(
        r"""[;&|<>$`*?'"\\\n]""", what
    ):  # as in "train.py --epochs 3"
        return {"file": first, "args": rest}
    return {"command": what}


def _seconds(duration: float | str | timedelta | None) -> float | None:
    try:
        return parse_duration(_plain(duration)) if isinstance(duration, str | timedelta) else duration
    except ValueError as error:
        raise Invalid(str(error)) from None


def _plain(data: object) -> Any:
    """`data` as JSON types."""

    def convert(value: object) -> object:
        if isinstance(value, timedelta):
            return format_duration(value.total_seconds()) if value >= timedelta() else str(value)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Job):
            return value.id
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "tolist"):  # NumPy's and torch's numbers and arrays
            return value.tolist()
        raise Invalid(f"A {type(value).__name__} cannot be sent with a job. Use text, numbers, lists and dicts.")

    return json.loads(json.dumps(data, default=convert))
