"""Finds a job's source, and sends the controller what it lacks of it."""

import functools
import glob
import hashlib
import json
import os
import time
from collections import defaultdict
from contextlib import suppress

from jupyter_deque.client import cache
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.datasets import send_in_pieces
from jupyter_deque.client.following import Json
from jupyter_deque.client.uploading import TRIES, send_tree
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import open_plain, replacing
from jupyter_deque.content.left import left_by
from jupyter_deque.content.listing import shown
from jupyter_deque.content.matching import count_unchanged, matching
from jupyter_deque.content.references import Parsed, Reached, code_of, reached_by, words_in
from jupyter_deque.content.scan import with_digests
from jupyter_deque.content.stamps import stamp_of
from jupyter_deque.content.tree import Entry, Tree, with_parents
from jupyter_deque.formats.files import fingerprint
from jupyter_deque.formats.paths import is_beneath
from jupyter_deque.model.errors import DiskFull, Invalid, TooLarge
from jupyter_deque.model.raw_spec import value_at
from jupyter_deque.model.source_files import (
    MAX_NAMED_FILES,
    MAX_READERS,
    MAX_SETTINGS_BYTES,
    MAX_STEP_FILES,
    is_source,
    may_be_result,
)
from jupyter_deque.model.text import count, listing
from jupyter_deque.model.units import rough_size
from jupyter_deque.payload.site.deque_writers import FOLDERS, only_read_by
from jupyter_deque.submit.folder_stamps import folder_stamps
from jupyter_deque.submit.git import ask_git
from jupyter_deque.submit.import_paths import import_paths
from jupyter_deque.submit.named_data import NamedData, is_log_or_database
from jupyter_deque.submit.projects import editable_installs, project_of, roots_of, site_folders
from jupyter_deque.submit.shell import Shell
from jupyter_deque.submit.source_search import MAX_BYTES, MAX_FILE_BYTES, Found, SourceSearch

_OWN_PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
"""As an editable install it is part of a job's source, but the paths that it names are not the job's."""
MAX_LISTED_NAMES = 1000
TICK_NS = 20 * 10**6
COARSE_TICK_NS = 2 * 10**9
"""Of a disk that keeps whole seconds."""


def store_code(connection: Connection, question: Json, shell: Shell, note_file: str, service: Json | None) -> Json:
    """What `freezing` notes of it. That is written to the file, unless a change could pass unseen.

    With the spec of a `service`, the other files that it names are stored too.
    """
    for _ in range(TRIES):
        began_ns = time.time_ns()
        roots, found = _search(question, shell, service)
        digests = Digests(cache.file_for(connection, "code-digests", roots[0]))
        tree = with_digests(_tree(roots, found), digests, {})  # a file that we can't read, the job can't either
        digests.save()
        key, missing = _send(connection, tree)
        if not missing:
            break
    else:
        names = listing((shown(entry.place) for entry in tree.values() if entry.digest in missing), 5)
        raise Invalid(f"Cannot store the job's code, since these keep changing: {names}. List them in .dequeignore.")
    files = [_path(roots, name) for name, entry in tree.items() if entry.digest]
    watched = [*files, *found.watched]
    stamp, whole_stamp = stamp_of(files), stamp_of(watched)
    code = {
        "key": key,
        "roots": roots,
        "start": question["start"],
        "files": len(files),
        "stamp": stamp if _are_settled(files, began_ns) else "",
        "changed_ns": str(max((status.st_ctime_ns for status in found.files.values()), default=0)),
        "held": found.held,
        "listings": found.listings,
        "counted": found.counted,
        "held_ns": str(found.held_ns),
        "note": _left_out_in_words(len(files), roots, found.left_out),
    }
    has_untracked = any(is_beneath(path, roots[0]) for path in found.files.keys() - found.tracked - found.ignored)
    note = {"question": question, "code": code, "has_untracked": has_untracked}
    folders = {folder: folder_stamps(folder) for folder in found.folders}
    if not service and _are_settled([*watched, *folders], began_ns):
        with suppress(OSError), replacing(note_file) as stream:
            stream.write(json.dumps(note | {"watched": watched, "stamp": whole_stamp, "folders": folders}).encode())
    return note


def _send(connection: Connection, tree: Tree) -> tuple[str, set[str]]:
    """Only a service's files make it larger than source may be. Those go as a data set's do."""
    if (size := sum(entry.size for entry in tree.values())) <= MAX_BYTES:
        return send_tree(connection, "snapshots", tree)
    try:
        return send_in_pieces(connection, tree, open_plain, lambda _: None), set()
    except DiskFull:
        raise DiskFull(
            f"The controller has no room for the {rough_size(size)} of files that the service names. List those that "
            "may stay live in .dequeignore, or free some space: deque storage"
        ) from None


def is_edited_since(code: Json, shell: Shell) -> bool:
    """Notebooks don't count, since they are saved all the time."""
    files = _search({"start": code["start"], "named": [], "command": ""}, shell)[1].files
    times = (status.st_ctime_ns for path, status in files.items() if not path.lower().endswith(".ipynb"))
    return max(times, default=0) > int(code["changed_ns"])


class StepFiles:
    """The files that a flow's steps use. Each file is parsed once, and each large folder read once."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._parsed: Parsed = {}
        self._matching = functools.cache(matching)

    def of(self, question: Json, spec: Json) -> Json:
        """A `model.origin.UsedFile` for each that this step's command leads to, by its path in the project."""
        start, (roots, found) = question["start"], _search(question, self._shell)
        reached = _reached(start, spec, found, roots[0], self._parsed)
        data = _named_data(start, spec, reached, roots[0], _home_of(self._shell))
        used, notes = self._rest(data, reached, roots[0]), glob.glob(f"{glob.escape(start['work_dir'])}/{FOLDERS}*")
        for path in dict.fromkeys([*data.files, *sorted(reached.files)]):
            with suppress(OSError):
                status = os.stat(path)
                is_large = path not in reached.files and status.st_size > MAX_SETTINGS_BYTES
                may_write = not reached.may_write.isdisjoint(data.files.get(path, ()))
                name = os.path.relpath(path, roots[0])
                is_data = not is_source(os.path.basename(path), 0) or may_be_result(name)
                used[shown(name)] = {
                    "digest": _short_digest(fingerprint(path) if is_large else code_of(path)),
                    "changed_at": status.st_ctime,
                    "may_write": may_write and is_data and path not in found.named,
                    "only_read_by": only_read_by(notes, os.path.realpath(path))[-MAX_READERS:],
                    "left_by": left_by(_in_real_folder(path))[-MAX_READERS:] if path in found.files else [],
                }
        if others := [(name, used.pop(name)["digest"]) for name in list(used)[MAX_STEP_FILES - 1 :]]:
            used["its other files"] = {"digest": _short_digest(others)}
        return used

    def _rest(self, data: NamedData, reached: Reached, project: str) -> Json:
        """For each folder, one fingerprint of the named files that are not taken one by one."""
        by_folder = defaultdict[str, list[str]](list)
        for folder, pattern in data.rest:
            by_folder[folder].append(pattern)
        used: Json = {}
        for folder, patterns in by_folder.items():
            name = f"{shown(os.path.relpath(folder, project))}/"
            parts = [self._matching(folder, pattern) for pattern in patterns]
            if None in parts:
                used[f"{name} (perhaps: it has too many files to check)"] = {"digest": os.urandom(8).hex()}
            elif files := {path: status for part in parts for path, status in (part or {}).items()}:
                may_write = any(reached.may_write & data.rest[folder, pattern] for pattern in patterns)
                folders = [os.stat(one) for one in {folder, *map(os.path.dirname, files)} - {project}]  # for deletions
                used[name] = {
                    "digest": _short_digest(sorted((path, f.st_size, f.st_mtime_ns) for path, f in files.items())),
                    "changed_at": max(one.st_ctime for one in (*files.values(), *folders)),
                    "may_write": may_write,
                }
        return used


def _short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _home_of(shell: Shell) -> str:
    return os.path.realpath(shell.variables.get("HOME", "/"))


def _reached(start: Json, spec: Json, found: Found, project: str, parsed: Parsed) -> Reached:
    file = start["file"] and _in_real_folder(start["file"])
    checkout = os.path.dirname(_OWN_PACKAGE)
    own = _OWN_PACKAGE if is_beneath(project, checkout) or is_beneath(checkout, project) else checkout
    source = [path for path in found.files if not is_beneath(path, own)]
    return reached_by(spec, file, project, source, parsed)


def _named_data(start: Json, spec: Json, reached: Reached, project: str, home: str) -> NamedData:
    beside = {os.path.realpath(path) for path in (start["work_dir"], os.path.dirname(start["file"])) if path}
    variables = set(words_in(value_at(spec, "environment", "variables")))
    reached.may_write.update(variables)
    folders = {project, *beside, *map(os.path.dirname, reached.files)}
    return NamedData(reached.words | variables, folders, project, home)


def _add_held(
    search: SourceSearch, start: Json, service: Json, project: str, home: str, installs: list[str]
) -> list[str]:
    """The files that it names, but for those that it is known to write. Returns the stored ones."""

    def root_of(path: str) -> str:
        return project if is_beneath(path, project) else os.path.dirname(path)

    reached, found = _reached(start, service, search.found, project, {}), search.found
    data, stored = _named_data(start, service, reached, project, home), list[str]()
    for path, words in data.files.items():
        if words.isdisjoint(reached.redirected) and not is_log_or_database(path):
            fits = search.add_held(real := _in_real_folder(path), root_of(real))
            stored += [real] if fits else []
            found.held |= {} if fits is None else {path: fingerprint(path)}
    found.held_ns = time.time_ns()
    for folder, pattern in data.rest:
        # A library's words match much of its own repository, and a change to its docs must not stop a service.
        is_a_librarys = not is_beneath(folder, project) and any(is_beneath(folder, one) for one in installs)
        if is_a_librarys or search.is_live(f"{folder}/{pattern}", root_of(f"{folder}/{pattern}")):
            continue
        files = count_unchanged(folder := os.path.realpath(folder), pattern, found.held_ns, found.files)
        if files is None or len(found.counted) == MAX_NAMED_FILES:
            raise TooLarge(
                f"The service names too many files for Deque to notice a change, such as {shown(folder)}/{pattern}. "
                "Make those a data set, or list them in .dequeignore to read them as they are."
            )
        found.counted += [(folder, pattern, files)] if files else []
    held, room = list(map(_in_real_folder, found.held)), MAX_LISTED_NAMES
    for pattern, names in list(data.listings.items())[:MAX_NAMED_FILES]:
        has_held = any(is_beneath(path, os.path.dirname(pattern)) for path in held)
        if (has_held or not names) and len(names) <= room and not search.is_live(pattern, root_of(pattern)):
            found.listings[pattern], room = names, room - len(names)
    return stored


def _search(question: Json, shell: Shell, service: Json | None = None) -> tuple[list[str], Found]:
    start = question["start"]
    home, work_dir = _home_of(shell), os.path.realpath(start["work_dir"])
    named = [_in_real_folder(path) for path in filter(None, [start["file"], *question["named"]])]
    project = project_of(work_dir, home)
    # `uv run` takes the project's environment, whichever is active.
    prefixes = (os.path.dirname(os.path.dirname(start["python"])), f"{project}/.venv", f"{home}/.local")
    sites = [site for prefix in prefixes for site in site_folders(prefix)]
    scripts = [os.path.dirname(os.path.realpath(path)) for path in named if path.lower().endswith((".py", ".ipynb"))]
    installs = [path for site in sites for path in editable_installs(site)]
    nearest = [
        *(os.path.join(work_dir, entry) for entry in start["python_path"].split(":") if entry),
        *import_paths(question["command"], named, work_dir, shell.variables),
        *scripts,
        *installs,
    ]
    # An ignored folder, or one that is a repository in a home, is searched only if it is named like this.
    first = [work_dir, *(path for folder in nearest for path in roots_of([], [folder]))]
    roots = roots_of([project], [*first, *(project_of(folder, home) for folder in scripts)])
    search, searched = SourceSearch(shell, home), set[str]()
    for path in named:
        search.add_named(path, next((root for root in roots if is_beneath(path, root)), os.path.dirname(path)))
    while unsearched := [root for root in roots if root not in searched and root != "/"]:
        search.search(unsearched[0], first)
        searched.add(unsearched[0])
        roots = roots_of(roots, search.found.linked_packages)
    named += _add_held(search, start, service, project, home, roots_of([], installs)) if service else []
    index = ask_git(project, shell, "rev-parse", "--git-path", "index").strip()
    search.found.watched += [*sites, f"{project}/.venv", os.path.join(project, index or ".git")]
    return roots_of([*roots, *map(os.path.dirname, named)], []), search.found


def _in_real_folder(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _tree(roots: list[str], found: Found) -> Tree:
    tree: Tree = {}
    for number, top in enumerate(os.path.join(root, "") for root in roots):
        for path, status in found.files.items():
            if path.startswith(top):
                is_private = path in found.ignored or _is_stray(path, found) or not status.st_mode & 0o044
                mode = (0o755 if status.st_mode & 0o100 else 0o644) & (0o700 if is_private else 0o777)
                place = os.path.realpath(path) if os.path.islink(path) else path
                tree[f"{number}/{path[len(top) :]}"] = Entry("file", mode, 0, status.st_size, place=place)
    return with_parents(tree, {})


def _is_stray(path: str, found: Found) -> bool:
    """Settings that a repository doesn't track and the job doesn't name may be keys."""
    is_code = is_source(os.path.basename(path), MAX_FILE_BYTES)
    return bool(found.tracked) and not is_code and path not in found.tracked and path not in found.named


def _path(roots: list[str], name: str) -> str:
    number, _, inside = name.partition("/")
    return os.path.join(roots[int(number)], inside)


def _are_settled(paths: list[str], began_ns: int) -> bool:
    """Whether each last changed well before the search, so that its next change will give it another time."""
    for path in paths:
        with suppress(OSError):
            changed_ns = os.stat(path).st_ctime_ns
            if changed_ns > began_ns - (TICK_NS if changed_ns % 10**9 else COARSE_TICK_NS):
                return False
    return True


def _left_out_in_words(files: int, roots: list[str], left_out: list[str]) -> str:
    if not left_out:
        return ""
    names = listing((shown(path.removeprefix(f"{roots[0]}/")) for path in left_out), 3)
    return (
        f"{count(files, 'source file')} in {shown(roots[0])} will run as submitted. These are too large or too many "
        f"to search, and stay live: {names}. List data in .dequeignore, or submit from your project's own folder."
    )
