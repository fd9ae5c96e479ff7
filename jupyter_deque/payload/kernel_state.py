"""All that is saved of a kernel: variables, libraries' state, the environment and extensions. Any IPython will do."""

from __future__ import annotations

import importlib
import math
import os
import sys
import time
from contextlib import suppress
from typing import Any, NamedTuple

from . import environment, libraries, saves, variables
from .module_changes import modules, take_credentials
from .pieces import Fetch
from .saves import Manifest
from .watch import Watch

Settings = tuple[dict[str, Any], dict[str, str]]


class Outcome(NamedTuple):
    """Of a save or a restore."""

    names: list[str]
    skipped: dict[str, str]
    """Why each variable or setting is left out, in whole or in part."""
    manifest: Manifest

    @property
    def is_whole(self) -> bool:
        return not self.skipped


def read_settings() -> Settings:
    """Call it in the thread that runs cells."""
    return libraries.read([*libraries.SETTINGS, *libraries.RANDOM])


class KernelState:
    """Make it before the first cell, so that it can tell what cells change."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._first_environment = dict(os.environ)
        self._first_extensions = set(shell.extension_manager.loaded)
        self._submodules: list[str] = []
        modules.start()

    def save(
        self,
        folder: str,
        *,
        watch: Watch | None = None,
        most_bytes: float = math.inf,
        only_whole: bool = False,
        settings: Settings | None = None,
        **facts: object,
    ) -> Outcome:
        """`facts` go in the manifest. With `only_whole`, a save that lacks anything leaves the last one in place.

        So does one that raises: OSError if the manifest cannot be written, or Abandoned. What an abandoned save has
        written stays for the next one.
        """
        os.makedirs(folder, 0o700, exist_ok=True)
        last, pieces = saves.manifest_in(folder), saves.pieces_in(folder)
        watch = watch or Watch()
        manifest = self._pack(folder, watch, most_bytes, only_whole, settings or read_settings(), last)
        manifest.update(facts)
        watch.check_wanted()
        outcome = Outcome(sorted(saves.names_in(manifest)), manifest["skipped"], manifest)
        try:
            if outcome.is_whole or not only_whole:
                # What a failed group left goes first, in case it has filled the disk.
                pieces.keep_only(saves.pieces_of(last) | saves.pieces_of(manifest))
                saves.commit(folder, manifest)
        finally:
            pieces.keep_only(saves.pieces_of(saves.manifest_in(folder)))
        return outcome

    def _pack(
        self,
        folder: str,
        watch: Watch,
        most_bytes: float,
        only_whole: bool,
        settings: Settings,
        last: Manifest | None,
    ) -> Manifest:
        shell, pieces = self._shell, saves.pieces_in(folder)
        values, unread = settings
        of_settings = variables.Packing(shell.user_ns, to_cpu=True, watch=watch)
        for name, value in values.items():
            of_settings.add_value(name, value)
        packed_settings = saves.pack(of_settings, pieces, [[name] for name in of_settings.trials])
        changes, left_out = environment.changes_since(self._first_environment)

        packing = variables.Packing(shell.user_ns, to_cpu=False, most_bytes=most_bytes, watch=watch)
        packing.add(variables.users_names(shell.user_ns, shell.user_ns_hidden))
        cells = list(shell.user_ns.get("_ih", ()))
        places = modules.find(cells, shell.user_ns, watch=watch)
        left_out |= take_credentials(places) | modules.unreadable(cells, shell.user_ns)
        for place, value in places.items():
            packing.add_value(place, value)
            if place in packing.trials and (lost := packing.trials[place].uses & packing.skipped.keys()):
                del packing.trials[place]  # or a patch that fails would break its library
                packing.skip([place], f"it needs {min(lost)}", unlucky=False)
        for name, trial in packing.trials.items():
            left_out |= {f"{loss} of {name}": "it cannot be saved" for loss in trial.losses}
        left_out |= unread | packed_settings["skipped"]
        is_in_vain = only_whole and (packing.skipped or left_out)
        manifest = saves.pack(packing, pieces, [] if is_in_vain else None, most_bytes=most_bytes)
        return manifest | {
            "skipped": manifest["skipped"] | left_out,
            "older": _older_groups(last, packing.unlucky),
            "settings": packed_settings["groups"],
            "environment": changes,
            "extensions": sorted(shell.extension_manager.loaded - self._first_extensions),
            "submodules": sorted({*self._submodules, *variables.submodules(shell.user_ns.get("In", []))}),
            "imports": modules.of_imports(cells),
            "sources": dict(modules.sources),
            "path": [entry for entry in sys.path if isinstance(entry, str)],
            "folder": _working_folder(),
            "count": shell.execution_count,
            "saved_at": time.time(),
        }

    def restore(self, folder: str, *, checks_files: bool = False) -> Outcome:
        """Leaves the save as it is. Raises OSError if there is none, and ValueError if it is damaged.

        `checks_files` imports the modules that read files, though no variable needs them, to tell if one has changed.
        """
        shell, fetch = self._shell, saves.pieces_in(folder).fetch
        with open(os.path.join(folder, saves.FILE), "rb") as file, modules.noting_differences() as differing:
            manifest = saves.read_manifest(file)
            skipped = self._restore_surroundings(manifest)
            values, unloaded = saves.load(manifest, fetch, file)
            for module in manifest.get("imports", {}).get("files", ()) if checks_files else ():
                importlib.import_module(module)
        skipped |= unloaded | differing
        names = variables.in_order(values)
        _restore_older(manifest, fetch, values, skipped)
        skipped |= modules.take(values, [group["names"] for group in manifest["groups"] if "format" in manifest])
        shell.user_ns.update(values)
        # Last, since loading variables may draw random numbers.
        settings = saves.load_groups(manifest.get("settings", ()), fetch, manifest["python"])
        skipped |= settings.skipped | libraries.write(settings.values)
        shell.execution_count = manifest["count"]
        self._submodules = manifest["submodules"]
        return Outcome([name for name in names if name not in skipped], skipped, manifest)

    def _restore_surroundings(self, manifest: Manifest) -> dict[str, str]:
        """What imports depend on."""
        skipped = {}
        environment.apply(manifest.get("environment", {}))
        sys.path[:] = manifest["path"]
        with suppress(OSError):  # a job that ran in a copy of its folder has another now
            os.chdir(manifest["folder"])
        modules.repeat(manifest.get("imports", {}))
        for name in manifest.get("extensions", ()):
            try:
                self._shell.extension_manager.load_extension(name)
            except Exception as error:  # loading runs its own code
                skipped[f"the extension {name}"] = variables.in_words(error)
        return skipped


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # it has been deleted
        return ""


def _older_groups(last: Manifest | None, unlucky: set[str]) -> list[dict[str, Any]]:
    """The last good copy of each variable that could not be saved this time, for want of time or space."""
    if not last or "format" not in last or tuple(last["python"]) != sys.version_info[:2]:
        return []
    groups = [group | {"wanted": group["names"], "count": last["count"]} for group in last["groups"]]
    groups += last.get("older", ())
    kept = [group | {"wanted": sorted(unlucky.intersection(group["wanted"]))} for group in groups]
    return [group for group in kept if group["wanted"]]


def _restore_older(manifest: Manifest, fetch: Fetch, namespace: dict[str, Any], skipped: dict[str, str]) -> None:
    for group in manifest.get("older", ()):
        values, _ = variables.load_group(group, fetch, manifest["python"])
        for name in values.keys() & group["wanted"]:
            namespace[name] = values[name]
            why = skipped.pop(name)
            skipped[f"the latest {name}"] = f"{why}, so it is as it was after cell {group['count'] - 1}"
