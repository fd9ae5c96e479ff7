"""Determined's template keys, as Deque's. They keep Determined's own meanings and units."""

import re
import shlex
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from jupyter_deque.formats import determined_search
from jupyter_deque.formats.yaml_file import fold
from jupyter_deque.model.base import FieldPath, Json
from jupyter_deque.model.environment import USER, variable_map
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.units import format_size

# Keys with no counterpart, each with what to do instead, if anything.
_UNHONOURED = {
    "resources": dict.fromkeys(["max_slots", "weight", "is_single_node", "native_parallel"], "")
    | {"agent_label": "Use placement.labels.", "priority": "A job's queue gives its priority."},
    "environment": dict.fromkeys(["pod_spec", "proxy_ports", "ports", "drop_capabilities"], "")
    | {"force_pull_image": "Name the image by its digest.", "registry_auth": "Run `docker login` on the node."},
    "": dict.fromkeys(
        (
            *("tensorboard_args", "slurm", "pbs", "debug", "notebook_idle_type"),
            *("checkpoint_storage", "checkpoint_policy", "min_checkpoint_period", "min_validation_period"),
            *("optimizations", "perform_initial_validation", "profiling", "project", "workspace", "data"),
            *("records_per_epoch", "reproducibility", "scheduling_unit", "log_policies", "retention_policy"),
            *("labels", "integrations", "data_layer", "internal", "security", "tensorboard_storage"),
        ),
        "",
    )
    | {"preemption_timeout": "Use grace_period."},
}
# Keys that both have. A file with any other key of Deque's is not Determined's.
_SHARED = {
    "": {"name", "description", "work_dir", "idle_timeout", "bind_mounts", "resources", "environment"},
    "resources": {"devices"},
    "environment": {"image"},
}
_RENAMED: dict[FieldPath, FieldPath] = {
    ("resources", "slots"): ("resources", "gpus"),
    ("resources", "slots_per_trial"): ("resources", "gpus"),
    ("resources", "resource_pool"): ("placement", "pool"),
    ("resources", "shm_size"): ("resources", "shm"),
    ("environment", "environment_variables"): ("environment", "variables"),
    ("environment", "add_capabilities"): ("security_context", "capabilities"),
    ("entrypoint",): ("command",),
    ("max_restarts",): ("retries",),
}
_TRIAL_CLASS = re.compile(r"(?:^(?=\S+$)|--trial[ =]|determined\.exec\.harness )['\"]?([\w.]*):([\w.]+)['\"]?(?!\S)")
# A program with its options, each with at most one value, up to the -m that may end a group of them, as in -um.
_INTERPRETER = r"(?<!\S)[^-\s]\S*(?: -\S+(?: (?:'[^']*'|\"[^\"]*\"|[^-\s'\"&|;][^\s&|;]*+(?= )))?)*? -[a-zA-Z]*m ?"
# With the launcher's own options, which end at `--` or else are only switches.
_LAUNCHER = re.compile(_INTERPRETER + r"['\"]?determined\.launch\.(\w+)['\"]?(?:(?: -.*?)? --(?= )|(?: --\S+)*) ?")
_FRAMEWORKS = {"torch_distributed": "pytorch", "deepspeed": "pytorch", "tensorflow": "tensorflow", "horovod": "mpi"}


class Translation:
    """Rewrites `data` in place. `moved` gives the old path of each new key, for messages."""

    def __init__(self, data: Json, locate: Callable[[FieldPath], str]) -> None:
        self._data, self._locate = data, locate
        self.warnings: list[str] = []
        self.moved: dict[FieldPath, FieldPath] = {}
        search = {key: data.pop(key) for key in determined_search.KEYS if key in data}
        if search and (seed := self._section(("reproducibility",)).pop("experiment_seed", None)):
            search["seed"] = seed
        theirs = self._drop_unhonoured() or bool(search)
        taken = {
            path: self._section(path[:-1]).pop(path[-1]) for path in _RENAMED if path[-1] in self._section(path[:-1])
        }
        if ("resources", "slots_per_trial") in taken and taken.pop(("resources", "slots"), None):
            self._warn(("resources", "slots"), "slots_per_trial applies.")
        only_theirs = all(self._section((name,) if name else ()).keys() <= keys for name, keys in _SHARED.items())
        slots = [value for path, value in taken.items() if _RENAMED[path] == ("resources", "gpus")]
        if (theirs or taken) and only_theirs and not slots:
            taken["resources", "slots"] = "1"  # Determined's default
        gpus = taken.get(("resources", "slots"), slots[0] if slots else self._section(("resources",)).get("gpus"))
        self._has_gpus = gpus not in (None, "0", 0)
        for path, value in taken.items():
            if value != "":
                self._put(path, self._convert(path, value))
        self._adapt_shared_keys()
        if search:
            self._put_search(search)

    def _put_search(self, search: Json) -> None:
        fields = determined_search.SearchTranslation(search, self._locate, self._warn).fields
        for name, value in (fields | ({"seed": search["seed"]} if "seed" in search else {})).items():
            old = {"parameters": "hyperparameters", "sweep": "hyperparameters", "seed": "reproducibility"}.get(name)
            if name not in self._data:
                self._data[name], self.moved[name,] = value, (old or "searcher",)
            elif name != "parameters_variable":
                raise Invalid(
                    f"{self._locate((name,))}{name} is given by Determined's {old or 'searcher'} too. Keep one."
                )

    def _section(self, path: FieldPath) -> Json:
        section = self._data.get(str(path[0])) if path else self._data
        return section if isinstance(section, dict) else {}

    def _warn(self, path: FieldPath, mend: str = "") -> None:
        name = ".".join(map(str, path))
        self.warnings.append(f"{self._locate(path)}Determined's {name} is not honoured. {mend}".strip())

    def _drop_unhonoured(self) -> bool:
        found = False
        for name, keys in _UNHONOURED.items():
            section = self._section(parent := (name,) if name else ())
            for key in [key for key in section if key in keys]:
                if key == "labels" and isinstance(section[key], dict):  # theirs are a list, so this is ours, misplaced
                    continue
                found = True
                if (value := section.pop(key)) and str(value).lower() != "false":  # empty ones ask for nothing
                    self._warn((*parent, key), keys[key])
        return found

    def _put(self, old: FieldPath, value: object) -> None:
        *parents, key = new = _RENAMED[old]
        section = self._data.setdefault(str(parents[0]), {}) if parents else self._data
        if not isinstance(section, dict):
            return  # validation says so
        if key in section:
            raise Invalid(f"{self._locate(old)}{old[-1]} is Determined's name for {key}, which is given too. Keep one.")
        section[str(key)] = value
        self.moved[new] = old

    def _convert(self, path: FieldPath, value: Any) -> object:
        try:
            if path[-1] == "entrypoint":
                _check_entrypoint(value)
            if path[-1] == "shm_size":
                return _binary_size(value)
            if path[-1] == "environment_variables":
                return variable_map(self._by_device(path, value) or [])
        except ValueError as error:
            raise Invalid(f"{self._locate(path)}{path[-1]}: {error}") from None
        return value

    def _by_device(self, path: FieldPath, value: Any) -> Any:
        """Determined lets a value differ by the kind of device."""
        kinds = {fold(kind): item for kind, item in value.items() if item} if isinstance(value, dict) else None
        if kinds is None or not kinds.keys() <= {"cpu", "cuda", "gpu", "rocm"}:
            return value
        chosen = ("cuda" if "cuda" in kinds else "gpu") if self._has_gpus else "cpu"
        for kind in kinds.keys() - {chosen}:
            self._warn(
                (*path, kind), f"This template has {'GPUs' if self._has_gpus else 'no GPU'}, so {chosen} applies."
            )
        return kinds.get(chosen)

    def _adapt_shared_keys(self) -> None:
        if "image" in (environment := self._section(("environment",))):
            environment["image"] = self._by_device(("environment", "image"), environment["image"])
        if isinstance(work_dir := self._data.get("work_dir"), str):
            self._data["work_dir"] = re.sub(r"\$\{?(AGENT_USER|DET_USER)\b\}?", USER, work_dir)
        mounts = self._data.get("bind_mounts")
        for index, mount in enumerate(mounts if isinstance(mounts, list) else []):
            if isinstance(mount, dict) and mount.pop("propagation", "rprivate") != "rprivate":
                self._warn(("bind_mounts", index, "propagation"), "Mounts are always rprivate.")


def _check_entrypoint(entrypoint: object) -> None:
    """A trial class and Determined's launchers work only with its master."""
    words = shlex.join(map(str, entrypoint)) if isinstance(entrypoint, list) else str(entrypoint)
    line = " ".join(words.split())[:2000]
    if trial := _TRIAL_CLASS.search(line):
        raise ValueError(
            f"{trial[1]}:{trial[2]} is a trial class, which only Determined can run. Give its file a training "
            f"loop of its own, and write `entrypoint: python3 {trial[1].replace('.', '/') or '__init__'}.py`."
        )
    if launcher := _LAUNCHER.search(line):
        framework = _FRAMEWORKS.get(launcher[1])
        distributed = f" and `distributed: {{framework: {framework}}}`" if framework else ""
        raise ValueError(
            f"determined.launch.{launcher[1]} runs only under Determined. In place of the entry point, "
            f"write `command: {_LAUNCHER.sub('', line) or 'python3 train.py'}`{distributed}."
        )


def _binary_size(value: object) -> str:
    match = re.fullmatch(r"(\d{1,20}\.?\d{0,20}|\.\d{1,20}) ?([kmgtp]?)i?b?", str(value).strip().lower())
    if not match:
        raise ValueError(f'"{value}" is not a size. Write bytes, or a size like 128M or 1.5G.')
    return format_size(int(Decimal(match[1]) * 1024 ** " kmgtp".index(match[2] or " ")))
