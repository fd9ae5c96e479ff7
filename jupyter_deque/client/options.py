"""The options of a job. The CLI's flags and the Python API's keywords both come from this table."""

from __future__ import annotations

import json
import os

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.parameters import as_json, typed
from jupyter_deque.model.text import suggest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from jupyter_deque.model.base import Json


def pairs(texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise Invalid(f'"{text}" has no value. Write it as NAME=VALUE.')
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}


def variables(texts: list[str]) -> dict[str, str]:
    """A name alone takes this process's value, which so stays off the command line and out of a shell's history."""
    for name in (text.strip() for text in texts if "=" not in text):
        if name not in os.environ:
            raise Invalid(f"The variable {name[:100]} is not set here. Export it first, or write it as NAME=VALUE.")
    return pairs([text if "=" in text else f"{text}={os.environ[text.strip()]}" for text in texts])


def _parameters(texts: list[str]) -> Json:
    if bare := [text for text in texts if "=" not in text]:  # as in Slurm's -p PARTITION
        raise Invalid(f'-p "{bare[0]}" has no value. Write a parameter as NAME=VALUE, or choose a queue with --queue.')
    return {name: typed(text) for name, text in pairs(texts).items()}


def _axes(texts: list[str]) -> dict[str, str]:
    axes: dict[str, str] = {}
    for text in texts:
        ((name, axis),) = pairs([text]).items()
        if name in axes:
            raise Invalid(f"{name[:80]} is swept twice. Give all its values at once, with commas between.")
        axes[name] = axis
    return axes


def _json_parameters(texts: list[str]) -> Json:
    try:
        return {name: value for text in texts for name, value in json.loads(text).items()}
    except RecursionError:
        from jupyter_deque.model.limits import too_deep

        raise too_deep("--parameters") from None
    except (ValueError, AttributeError):
        raise Invalid("--parameters takes a JSON object, such as '{\"layers\": [64, 32]}'.") from None


def _names(texts: list[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


class Option:
    """Without a `value`, a switch. With `read`, it may be repeated, and `read` gets all its texts."""

    def __init__(
        self, flags: str, field: str, value: str, help: str, read: Callable[[list[str]], object] | None = None
    ) -> None:
        self.flags, self.field, self.value, self.help, self.read = flags.split(), field, value, help, read
        self.keywords = [flag[2:].replace("-", "_") for flag in self.flags if flag.startswith("--")]


GROUPS: dict[str, list[Option]] = {
    "the job": [
        Option("--name", "name", "NAME", "what to call it (default: its file's name)"),
        Option("--queue", "queue", "QUEUE", "where it waits"),
        Option(
            "-t --template --templates",
            "templates",
            "A[,B]",
            "compute templates, tried in this order",
            _names,
        ),
        Option(
            "-p --parameter",
            "parameters",
            "NAME=VALUE",
            "a notebook's parameter, or {NAME} in a command",
            _parameters,
        ),
        Option(
            "--parameters",
            "parameters",
            "JSON",
            "parameters of any JSON type, as one object",
            _json_parameters,
        ),
        Option("--kernel", "kernel", "NAME", "a notebook's kernel, in place of its own"),
        Option("--work-dir", "work_dir", "DIR", "where it runs (default: here, or a notebook's folder)"),
        Option("--output", "output", "DIR", "the folder to use as $DEQUE_OUTPUT; {id} is the job's id"),
    ],
    "resources": [
        Option("--gpus", "resources.gpus", "N", "GPUs of its own (default: 0)"),
        Option("--gpu-model", "resources.gpu_model", "MODEL", "only such GPUs, like a100"),
        Option("--gpu-memory", "resources.gpu_memory", "SIZE", "only GPUs with at least this much, like 40GB"),
        Option("--cpus", "resources.cpus", "N", "CPU cores, like 4 or 0.5 (default: 1)"),
        Option("--memory", "resources.memory", "SIZE", "reserved, and its limit, like 16GiB"),
        Option("--shm", "resources.shm", "SIZE", "a container's /dev/shm (default: 8GiB)"),
        Option("--hpus", "resources.hpus", "N", "Gaudi accelerators"),
        Option("--resource", "resources.custom", "NAME=N", "units of a custom resource, such as a licence", pairs),
    ],
    "placement": [
        Option("--pool", "placement.pool", "POOL", "only on this pool's nodes"),
        Option("--provider", "placement.provider", "NAME", "only on this provider's nodes"),
        Option("--region", "placement.region", "NAME", "only in this region"),
        Option("--label", "placement.labels", "KEY=VALUE", "only on nodes with this label", pairs),
        Option("--instance-type", "placement.instance_type", "TYPE", "only on cloud nodes of this type"),
        Option("--tolerate", "placement.tolerations", "KEY[=VALUE]", "also on nodes with this taint", _names),
    ],
    "distribution and tracking": [
        Option("--framework", "distributed.framework", "NAME", "pytorch, tensorflow, mpi, ray, modin or spark"),
        Option("--nodes", "distributed.nodes", "N", "run on this many nodes, each with the resources above"),
        Option("--no-wrap", "distributed.no_wrap", "", "a script that it calls runs torchrun or mpirun itself"),
        Option("--master-cpus", "distributed.master.cpus", "N", "for mpirun, Ray's head or Spark's driver"),
        Option("--master-memory", "distributed.master.memory", "SIZE", "for the same"),
        Option("--conf", "distributed.conf", "KEY=VALUE", "a line of spark-defaults.conf", "\n".join),
        Option("--tracking", "tracking", "TOOL", "tensorboard or mlflow"),
    ],
    "environment": [
        Option("--image", "environment.image", "IMAGE", "run in a container of this image"),
        Option("--environment", "environment.name", "NAME", "one of `deque environment list`, or a conda environment"),
        Option("--requirements", "environment.requirements", "FILE", "pip requirements to add"),
        Option("--setup", "environment.setup", "LINES", "shell lines to run before the command"),
        Option("--mount --mounts", "bind_mounts", "HOST:CONTAINER[:ro]", "a lasting folder for its container", list),
        Option("--snapshot", "source.snapshot", "", "run a copy of this folder, as it is now"),
        Option("--git", "source.git", "URL[@REF]", "run this repository, at the commit that REF is now"),
        Option(
            "-e --env --variables",
            "environment.variables",
            "NAME[=VALUE]",
            "a variable to set; a name alone takes its value from here",
            variables,
        ),
    ],
    "time and order": [
        Option("--time", "time_limit", "DURATION", "its time limit, like 90s, 2h or 1h30m"),
        Option("--idle-timeout", "idle_timeout", "DURATION", "when idle interactive work is culled (default: 30m)"),
        Option("--grace", "grace_period", "DURATION", "between SIGTERM and SIGKILL (default: 30s)"),
        Option("--warning --signal", "warning", "[SIGNAL@]DURATION", "a signal before the limit, like USR1@5m"),
        Option("--requeues", "requeues", "N", "go back in the queue at the limit, up to N times"),
        Option("--retries", "retries", "N", "try again after a failure, up to N times"),
        Option("--after", "after", "ID[,ID]", "start once these have succeeded", _names),
        Option("--after-any", "after_any", "ID[,ID]", "start once these have ended, however", _names),
        Option("--hold", "hold", "", "wait until `deque release`"),
        Option("--notify", "notify", "EVENTS", "any of start, failure, end, preemption, limit; or all", _names),
        Option("--notify-to", "notify_to", "WHERE", "an e-mail address, or a webhook's URL", list),
    ],
    "sweeps": [
        Option(
            "--sweep",
            "sweep",
            "NAME=V1,V2",
            "a job for each; also 1..8, uniform(A,B), loguniform(A,B), randint(A,B)",
            _axes,
        ),
        Option("--samples", "samples", "N", "N jobs at random points, in place of the whole grid"),
        Option("--seed", "seed", "N", "for those points (default: 0)"),
        Option("--max-running", "max_running", "N", "how many of its jobs run at once"),
    ],
}
OPTIONS = [option for group in GROUPS.values() for option in group]


def put(spec: Json, field: str, value: object) -> None:
    """Set a dotted field. A map adds to the one that is there."""
    *parents, name = field.split(".")
    for parent in parents:
        spec = spec.setdefault(parent, {})
    spec[name] = spec[name] | value if isinstance(value, dict) and isinstance(spec.get(name), dict) else value


def spec_of(keywords: Mapping[str, Any]) -> Json:
    """A spec from keywords, each named as an option or as the spec's own field."""
    known = {keyword: option for option in OPTIONS for keyword in option.keywords}
    known = known | {o.field.rpartition(".")[2]: o for o in reversed(OPTIONS) if o.field != "environment.name"}
    spec: Json = {}
    for keyword, value in keywords.items():
        if keyword not in known:
            raise Invalid(f'There is no option "{keyword}".{suggest(keyword, known)} See: deque submit --help')
        option = known[keyword]
        texts = [value] if isinstance(value, str) else value
        if option.read and isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
            value = option.read(list(texts))
        elif option.field == "parameters" and isinstance(value, dict):
            value = {name: as_json(item) for name, item in value.items()}
        elif option.field == "sweep" and isinstance(value, dict):
            value = {name: _axis(axis) for name, axis in value.items()}
        if value is not None:
            put(spec, option.field, value)
    return spec


def _axis(axis: object) -> object:
    return [as_json(value) for value in axis] if isinstance(axis, list | tuple) else axis
