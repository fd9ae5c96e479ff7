"""Keeps jobs that start in the same second out of each other's Hydra folder.

Hydra imports whatever the namespace package `hydra_plugins` has on the path, so the job's code needs no change.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf, open_dict, read_write

OWNER_FILE = ".deque-job"
_HYDRAS_OWN = ("outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}", "multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}")


def _take(folder: Path, job: str) -> bool:
    """Whether the folder is this job's now. The job's other ranks get the same answer."""
    folder.mkdir(parents=True, exist_ok=True)
    # Appending is atomic, so the first line is the same for all who come at once.
    with (folder / OWNER_FILE).open("a+") as file:
        file.write(f"{job}\n")
        file.seek(0)
        return file.readline() == f"{job}\n"


def _is_named_by_the_second(config: Any, folder: str) -> bool:
    """Such a folder is meant to be new. Any other may be shared on purpose."""
    times = OmegaConf.get_cache(config).get("now", {})
    return any(time in folder for (pattern,), time in times.items() if any(code in pattern for code in ("%S", "%T")))


def _separate(config: Any, mode: str) -> None:
    job, settings = os.environ["DEQUE_JOB_ID"], config.hydra[mode]
    written: Any = OmegaConf.to_container(settings, resolve=False)
    with read_write(config.hydra), open_dict(config.hydra):
        del config.hydra.callbacks["deque"]  # the config that Hydra saves must load outside a job too
        folder = str(settings.dir)
        if written["dir"] in _HYDRAS_OWN or (_is_named_by_the_second(config, folder) and not _take(Path(folder), job)):
            settings.dir = own = f"{folder.rstrip('/')}-job{job}"
            if mode == "sweep":  # each of its runs composes the config anew
                config.hydra.overrides.hydra.append(f"hydra.sweep.dir={_quoted(own)}")


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"


class OwnFolder:
    """A Hydra callback. It doesn't extend Hydra's class, which versions before 1.1 lack."""

    def on_run_start(self, config: Any, **_: object) -> None:
        _separate(config, "run")

    def on_multirun_start(self, config: Any, **_: object) -> None:
        _separate(config, "sweep")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("on_"):
            raise AttributeError(name)
        return lambda **_: None


if "DEQUE_JOB_ID" in os.environ and hasattr(HydraConf(), "callbacks"):
    _defaults = HydraConf(callbacks={"deque": {"_target_": f"{__name__}.OwnFolder"}})
    ConfigStore.instance().store(group="hydra", name="config", node=_defaults, provider="hydra")
