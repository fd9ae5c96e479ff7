"""Handles on jobs, sweeps and flows, for the Python API."""

from __future__ import annotations

import codecs
import json
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from jupyter_deque.client import fetching, following, provenance, sharing, submission, viewers
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json
from jupyter_deque.client.options import spec_of
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import states_in_words
from jupyter_deque.model.units import format_duration, parse_duration
from jupyter_deque.submit.shell import Shell

if TYPE_CHECKING:
    from jupyter_deque.model.job import State

StrPath = str | os.PathLike[str]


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

    @property
    def metrics(self) -> dict[str, float | None]:
        """The latest of each that it has reported."""
        return dict(self.info()["metrics"])

    @property
    def stopped_early(self) -> bool:
        """Whether a search found it poor, and ended it. Its state is then `succeeded`."""
        return bool(self.info()["stopped_early"])

    def history(self, attempt: int | None = None) -> list[dict[str, float | None]]:
        """One dict for each call of `report`, in order: of all its attempts, or of that one."""
        return following.get_history(self._connection, self.id, attempt)

    def wait(self, timeout: float | str | timedelta | None = None) -> Job:
        """Wait for its end, however it ends. Raises TimeoutError after `timeout`; a number is seconds."""
        self._info = following.wait_for_end(self._connection, self.id, _seconds(timeout))
        if not self._info["ended_at"]:
            raise TimeoutError(f"Job {self.id} is still {self._info['state']}. {self._info['reason']}".strip())
        return self

    def tensorboard(self) -> str:
        """The URL of a TensorBoard on this computer, which stops when unused."""
        return viewers.start_viewer(self._connection, "tensorboard", [self.id]).url

    def mlflow(self) -> str:
        """The same for MLflow's UI."""
        return viewers.start_viewer(self._connection, "mlflow", [self.id]).url

    def logs(self, rank: int | None = None) -> str:
        """Its log so far, or that of one rank."""
        return b"".join(following.read_log(self._connection, self.id, rank=rank)).decode(errors="replace")

    def follow(self) -> Iterator[str]:
        """Its log, piece by piece as it is written, until the job ends."""
        return codecs.iterdecode(following.read_log(self._connection, self.id, follow=True), "utf-8", "replace")

    def cancel(self) -> Job:
        """Returns at once; `wait` returns when its processes are gone."""
        return self._act("cancel")

    def requeue(self) -> Job:
        """Stop it, and queue it again under its id."""
        return self._act("requeue")

    def extend(self, duration: str | timedelta) -> Job:
        """Add to its time limit."""
        return self._act("extend", plain({"duration": duration}))

    def hold(self) -> Job:
        return self._act("hold")

    def release(self) -> Job:
        return self._act("release")

    def suspend(self) -> Job:
        """Freeze a kernel, a shell, a JupyterLab or a VS Code, and give its GPUs back."""
        return self._act("suspend")

    def resume(self) -> Job:
        """Have it go on as soon as it has GPUs again."""
        return self._act("resume")

    def move(self, queue: str) -> Job:
        """Move it, while it waits, to another queue."""
        return self._act("move", {"queue": queue})

    @property
    def provenance(self) -> Json | None:
        """Its record: commit, code, Python, packages, image, inputs and GPUs. None if you may not read it."""
        record: Json | None = following.get_job(self._connection, self.id)["provenance"]
        return record

    def diff(self, other: Job | int) -> Json:
        """What differs from this job to the other, as `deque diff --json` gives it."""
        return provenance.diff(self._connection, self.id, plain(other))

    def checkout(self, folder: StrPath) -> list[str]:
        """Write its code as it was submitted into a new or empty folder, and return the files' paths."""
        return provenance.check_out(self._connection, self.id, os.fspath(folder))

    def rerun(
        self, *, resume: bool = False, exact: bool = False, without: str | Sequence[str] = (), **options: Any
    ) -> Job:
        """A new job like this one. With `resume`, it starts with a copy of this one's output.

        With `exact`, it has this one's code, or DequeError says what has drifted.
        `without` names parameters, variables and mounts to drop.
        """
        if "sweep" in options:
            raise Invalid("A rerun from Python is one job. Start a sweep with Client().submit(..., sweep=...).")
        spec = plain(spec_of(options)) | {"resume": resume, "exact": exact}
        spec["without"] = [without] if isinstance(without, str) else list(without)
        return Job(self._connection, warned(submission.rerun(self._connection, self.id, spec, python_shell())))

    def outputs(self) -> list[str]:
        """The files in its output folder."""
        return [file["path"] for file in self._connection.request("GET", f"jobs/{self.id}/outputs")]

    def fetch(self, folder: StrPath, *paths: StrPath, overwrite: bool = False) -> list[str]:
        """Copy its output, or these paths of it, into `folder`, and return the copies' paths.

        A file that was changed here since the submission stays, unless `overwrite`. DequeError then names it.
        """
        return _fetch(self._connection, self.id, folder, paths, overwrite=overwrite)

    def share(self, *readers: str) -> list[str]:
        """Let users, or groups such as "@vision", read it. Returns all with whom it is shared."""
        return _readers(sharing.share(self._connection, self.id, readers))

    def unshare(self, *readers: str) -> list[str]:
        """Take that back from these, or from everyone."""
        return _readers(sharing.revoke(self._connection, self.id, readers))

    def delete(self) -> None:
        """Delete an ended job, with its log and output."""
        self._connection.request("DELETE", f"jobs/{self.id}")

    def _act(self, action: str, body: Json | None = None) -> Job:
        self._info = self._connection.request("POST", f"jobs/{self.id}/{action}", body)
        return self


class Sweep(list[Job]):
    """A sweep's jobs, in the order of their ids."""

    def __init__(self, connection: Connection, infos: Sequence[Json]) -> None:
        super().__init__(Job(connection, info) for info in sorted(infos, key=lambda info: info["id"]))
        self._connection = connection
        self.id = f"s{infos[0]['sweep']}"

    def wait(self, timeout: float | str | timedelta | None = None) -> Sweep:
        """Wait for all its jobs to end. Raises TimeoutError after `timeout`."""
        sweep = following.wait_for_set(self._connection, self.id, _seconds(timeout))
        if not sweep["ended"]:
            raise TimeoutError(f"Sweep {self.id} has not ended: {states_in_words(sweep['states'])}.")
        ended = {info["id"]: info for info in following.get_jobs(self._connection, self.id)}
        for job in self:  # in one request, where each would ask for itself
            job._info = ended.get(job.id, job._info)
        return self

    def cancel(self) -> Sweep:
        self._connection.request("POST", f"sweeps/{self.id}/cancel")
        return self

    def hold(self) -> Sweep:
        self._connection.request("POST", f"sweeps/{self.id}/hold")
        return self

    def release(self) -> Sweep:
        self._connection.request("POST", f"sweeps/{self.id}/release")
        return self

    def fetch(self, folder: StrPath, *paths: StrPath, overwrite: bool = False, best: bool = False) -> list[str]:
        """As `Job.fetch`: each job's output into a folder named by its id, or only the `best` job's."""
        return _fetch(self._connection, self.id, folder, paths, overwrite=overwrite, best=best)

    def share(self, *readers: str) -> list[str]:
        """Let users, or groups such as "@vision", read its jobs. Returns all with whom it is shared."""
        return _readers(sharing.share(self._connection, self.id, readers))

    def unshare(self, *readers: str) -> list[str]:
        """Take that back from these, or from everyone."""
        return _readers(sharing.revoke(self._connection, self.id, readers))

    def table(self, by: str | None = None, goal: Literal["min", "max"] | None = None) -> list[Json]:
        """A row for each job, best first, with its id, state, swept parameters and latest metrics.

        Ranked by its own `metric`, each also has `best`, `best_step`, `last` and `stopped_early`.
        """
        sweep = following.get_sweep(self._connection, self.id, by, goal)

        def row(job: Json) -> Json:
            score = (job["score"] or dict.fromkeys(("best", "best_step", "last"))) | {
                "stopped_early": job["stopped_early"]
            }
            own: Json = {"id": job["id"], "state": job["state"]} | job["point"] | job["metrics"]
            return own | score if sweep["by_best"] else own

        return [row(job) for job in sweep["jobs"]]

    def logs(self) -> dict[int, str]:
        """Each job's log so far, by its id."""
        return {job.id: job.logs() for job in self}

    def rerun(self, **options: Any) -> Sweep | Job:
        """A new sweep like this one. It is one job if `parameters` leave no axis."""
        answer = warned(
            submission.rerun(self._connection, self.id, plain(spec_of(options)), python_shell(), in_full=True)
        )
        return Sweep(self._connection, answer) if isinstance(answer, list) else Job(self._connection, answer)


class Flow:
    """A handle on a flow. `flow["train"]` is that step's Job or Sweep."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id = f"f{info['id']}"
        self.name: str = info["name"]

    def __repr__(self) -> str:
        return f"<Flow {self.id} {self.name!r}: {self._info['state']}>"

    def __getitem__(self, name: str) -> Job | Sweep:
        step = {step["name"]: step for step in self._info["steps"]}[name]
        jobs = following.get_jobs(self._connection, following.id_of_step(step))
        return Sweep(self._connection, jobs) if step["sweep"] else Job(self._connection, jobs[0])

    def info(self) -> Json:
        """All that `deque show --json` gives."""
        self._info = following.get_flow(self._connection, self.id)
        return self._info

    @property
    def state(self) -> str:
        """It has `succeeded` once all its steps have."""
        return str(self.info()["state"])

    @property
    def ended(self) -> bool:
        return bool(self.info()["ended"])

    @property
    def steps(self) -> dict[str, Job | Sweep]:
        """By name, each after those that it needs."""
        return {step["name"]: self[step["name"]] for step in following.steps_of(self.info())}

    def wait(self, timeout: float | str | timedelta | None = None) -> Flow:
        """Wait for all its steps to end, however they do. Raises TimeoutError after `timeout`."""
        self._info = following.wait_for_set(self._connection, self.id, _seconds(timeout))
        if not self._info["ended"]:
            raise TimeoutError(f"Flow {self.id} has not ended. Of its steps: {states_in_words(self._info['states'])}.")
        return self

    def cancel(self) -> Flow:
        return self._act("cancel")

    def hold(self) -> Flow:
        return self._act("hold")

    def release(self) -> Flow:
        return self._act("release")

    def logs(self) -> dict[int, str]:
        """Each job's log so far, by its id."""
        return {job["id"]: Job(self._connection, job).logs() for job in following.get_jobs(self._connection, self.id)}

    def fetch(self, folder: StrPath, *paths: StrPath, overwrite: bool = False, best: bool = False) -> list[str]:
        """As `Job.fetch`: each step's output into a folder of its name. With `best`, of a sweep only its best job's."""
        return _fetch(self._connection, self.id, folder, paths, overwrite=overwrite, best=best)

    def rerun(self, *, resume: bool = False, run_from: str | Sequence[str] = (), **options: Any) -> Flow:
        """A new flow, from the file and the code as they are now. With `resume`, the steps that succeeded are reused.

        `run_from` names steps that run again even so, with all that come after them.
        """
        spec = plain(spec_of(options)) | {"resume": resume}
        spec["run_from"] = [run_from] if isinstance(run_from, str) else list(run_from)
        return Flow(self._connection, warned(submission.rerun(self._connection, self.id, spec, python_shell())))

    def share(self, *readers: str) -> list[str]:
        """Let users, or groups such as "@vision", read its steps. Returns all with whom it is shared."""
        return _readers(sharing.share(self._connection, self.id, readers))

    def unshare(self, *readers: str) -> list[str]:
        """Take that back from these, or from everyone."""
        return _readers(sharing.revoke(self._connection, self.id, readers))

    def delete(self) -> None:
        """Delete an ended flow, with its steps' logs and outputs."""
        self._connection.request("DELETE", following.route_of(self.id))

    def _act(self, action: str) -> Flow:
        self._info = self._connection.request("POST", f"{following.route_of(self.id)}/{action}")
        return self


def _fetch(connection: Connection, id: int | str, folder: StrPath, paths: Sequence[StrPath], **how: bool) -> list[str]:
    fetched = fetching.fetch(connection, id, os.fspath(folder), [os.fspath(path) for path in paths], **how)
    fetched.check("overwrite=True")
    return fetched.paths


def _readers(share: Json) -> list[str]:
    return sorted({*warned(share)["readers"], *share["set_readers"]})


def python_shell() -> Shell:
    return Shell(python=sys.executable)


def warned(answer: Any) -> Any:
    for warning in (answer[0] if isinstance(answer, list) else answer)["warnings"]:
        warnings.warn(warning, stacklevel=3)
    return answer


def _seconds(duration: float | str | timedelta | None) -> float | None:
    try:
        return parse_duration(plain(duration)) if isinstance(duration, str | timedelta) else duration
    except ValueError as error:
        raise Invalid(str(error)) from None


def plain(data: object) -> Any:
    """`data` as JSON types."""

    def convert(value: object) -> object:
        if isinstance(value, timedelta):
            return format_duration(value.total_seconds()) if value >= timedelta() else str(value)
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Job | Flow):
            return value.id
        if isinstance(value, range):
            return list(value)
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "tolist"):  # NumPy's and torch's numbers and arrays
            return value.tolist()
        raise Invalid(f"A {type(value).__name__} cannot be sent with a job. Use text, numbers, lists and dicts.")

    return json.loads(json.dumps(data, default=convert))
