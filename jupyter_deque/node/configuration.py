"""Reads the settings: from files first, then from the flags of `deque serve` or `deque agent`."""

import json
from pathlib import Path
from typing import TypeVar

from jupyter_core.paths import jupyter_config_path
from traitlets import TraitError
from traitlets.config.loader import Config, JSONFileConfigLoader, PyFileConfigLoader

from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import suggest
from jupyter_deque.node.folders import rewrite
from jupyter_deque.node.settings import Host

FLAGS_FILE = "serve.json"
H = TypeVar("H", bound=Host)


def load_settings(kind: type[H], home: Path, flags: Json) -> H:
    """`flags` holds traits by name, and perhaps "config", one more file to read."""
    folders = [*map(Path, reversed(jupyter_config_path())), home]
    files = [file for folder in folders for end in ("py", "json") if (file := folder / f"deque_config.{end}").exists()]
    values: Json = {}
    for file in [*files, *([Path(flags["config"])] if "config" in flags else [])]:
        values |= _read(kind, file)
    return settings_from(kind, values | {name: value for name, value in flags.items() if name != "config"})


def settings_from(kind: type[H], values: Json) -> H:
    try:
        settings = kind()
        for name, value in values.items():
            setattr(settings, name, value)
    except TraitError as error:
        raise Invalid(f"A setting is wrong. {error}") from None
    return settings


def _read(kind: type[Host], file: Path) -> Json:
    if not file.is_file():
        raise Invalid(f"There is no configuration file {file}. Check the path after --config.")
    loader = JSONFileConfigLoader if file.suffix.lower() == ".json" else PyFileConfigLoader
    try:
        config: Config = loader(file.name, str(file.parent)).load_config()
    except Exception as error:  # it is Python, so it can raise anything
        raise Invalid(f"Cannot read {file}: {error}. Mend it, then start again.") from None
    known, own = kind.class_trait_names(config=True), kind.__name__
    if sections := config.keys() - {"Controller", "Agent"}:
        raise Invalid(f"{file}: there is no section {min(sections)}. Settings are written c.{own}.NAME = VALUE.")
    if name := min(config[own].keys() - set(known), default=""):
        command = "agent" if own == "Agent" else "serve"
        raise Invalid(f"{file}: there is no setting {name}.{suggest(name, known)} See: deque {command} --help-config")
    return dict(config[own])


def remember_flags(home: Path, flags: Json) -> None:
    """A controller started on demand must not offer GPUs that the last `deque serve` held back."""
    rewrite(home / FLAGS_FILE, json.dumps(flags))


def remembered_flags(home: Path) -> Json:
    try:
        return dict(json.loads((home / FLAGS_FILE).read_text()))
    except (OSError, ValueError):
        return {}
