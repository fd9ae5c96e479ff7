"""Reads the settings: from files first, then from the flags of `deque serve`."""

from __future__ import annotations

import json
from pathlib import Path

from jupyter_core.paths import jupyter_config_path
from traitlets import TraitError
from traitlets.config.loader import Config, JSONFileConfigLoader, PyFileConfigLoader

from jupyter_deque.controller.settings import Controller
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import suggest

FLAGS_FILE = "serve.json"


def load_settings(home: Path, flags: Json) -> Controller:
    """`flags` holds traits by name, and perhaps "config", one more file to read."""
    folders = [*map(Path, reversed(jupyter_config_path())), home]
    files = [
        file for folder in folders for kind in ("py", "json") if (file := folder / f"deque_config.{kind}").exists()
    ]
    values: Json = {}
    for file in [*files, *([Path(flags["config"])] if "config" in flags else [])]:
        values |= _read(file)
    values |= {name: value for name, value in flags.items() if name != "config"}
    try:
        settings = Controller()
        for name, value in values.items():
            setattr(settings, name, value)
    except TraitError as error:
        raise Invalid(f"A setting is wrong. {error}") from None
    return settings


def _read(file: Path) -> Json:
    if not file.is_file():
        raise Invalid(f"There is no configuration file {file}. Check the path after --config.")
    loader = JSONFileConfigLoader if file.suffix.lower() == ".json" else PyFileConfigLoader
    try:
        config: Config = loader(file.name, str(file.parent)).load_config()
    except Exception as error:  # it is Python, so it can raise anything
        raise Invalid(f"Cannot read {file}: {error}. Mend it, then start again.") from None
    known = Controller.class_trait_names(config=True)
    for section in config.keys() - {"Controller"}:
        raise Invalid(f"{file}: there is no section {section}. Settings are written c.Controller.NAME = VALUE.")
    for name in config.Controller.keys() - set(known):
        raise Invalid(f"{file}: there is no setting {name}.{suggest(name, known)} See: deque serve --help-config")
    return dict(config.Controller)


def remember_flags(home: Path, flags: Json) -> None:
    """A controller started on demand must not offer GPUs that the last `deque serve` held back."""
    (home / FLAGS_FILE).write_text(json.dumps(flags))


def remembered_flags(home: Path) -> Json:
    try:
        return dict(json.loads((home / FLAGS_FILE).read_text()))
    except (OSError, ValueError):
        return {}
