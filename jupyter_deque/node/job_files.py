"""All that a task writes on a node: its output, and what it adds to its copy of the code.

Standard library only, so that a pod can run it. Call it with the job's own rights.
"""

import itertools
import os
import shutil
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import IO, NamedTuple, TypeVar

from jupyter_deque.content.checkout import check_out, incoming, linked
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import open_plain, replacing, sync, sync_folder, why
from jupyter_deque.content.left import left_by
from jupyter_deque.content.listing import Listing, Written, read_names, send_names
from jupyter_deque.content.scan import SOFTWARE_MARKERS, look_up, scan, with_digests, with_inner_links
from jupyter_deque.content.tree import (
    Problems,
    Tree,
    beneath,
    is_within,
    read_tree,
    select,
    send_tree,
    with_parents,
)
from jupyter_deque.model.source_files import is_source
from jupyter_deque.node.folders import is_for_want_of_space, remove_entry
from jupyter_deque.payload.fingerprints import INPUT_COPIES, STEP_INPUTS

T = TypeVar("T")
WORK = "work"
"""Within an output, what the job wrote beside its code."""
POD_MOUNTS = "/deque/mounts"
"""A pod links from its code to the mounts here, which are not the job's work."""
_REMADE = (".git/index",)
"""Merely looking at a checkout rewrites this."""


class _Work(NamedTuple):
    folder: str
    tree: Tree
    """From the top of the output."""
    written: Written


class JobFiles(NamedTuple):
    output: str
    source: str = ""
    """Its copy of the code."""
    scratch: str = ""
    """For the notes below, and the digests."""
    moved_from: dict[str, str] | None = None
    """Where the first two were while the task ran, which is what its links name."""

    # Notes

    def _read(self, name: str, read: Callable[[IO[bytes]], dict[str, T]]) -> dict[str, T]:
        """Without a note, more counts as the job's own, and so is kept."""
        with suppress(OSError, ValueError), open_plain(f"{self.scratch}/{name}") as file:
            return read(file)
        return {}

    def note_tree(self, name: str, tree: Tree) -> None:
        with replacing(f"{self.scratch}/{name}", synced=True) as file:
            send_tree(file, tree)

    def seed(self) -> Tree:
        """The output that the task was given."""
        return self._read("seed", read_tree) if self.scratch else {}

    def written(self) -> Written:
        """As of the last attempt that ended."""
        return self._read("written", read_names)

    def note_written(self, written: Written) -> None:
        with replacing(f"{self.scratch}/written", synced=True) as file:
            send_names(file, written)

    def digests(self) -> Digests:
        return Digests(self.scratch and f"{self.scratch}/digests")

    # The copy of the code

    @property
    def _unfinished(self) -> str:
        return f"{self.scratch}/unfinished"

    def has_code(self) -> bool:
        """Whether a whole copy is there, with whatever has been written in it."""
        if not self.source or not os.path.isdir(self.source) or os.path.exists(self._unfinished):
            return False
        return os.path.exists(f"{self.scratch}/code") or bool(os.listdir(self.source))

    def clear_code(self) -> None:
        with replacing(self._unfinished, synced=True):
            pass
        for entry in os.scandir(self.source):
            remove_entry(entry)

    def finish_code(self) -> None:
        """Synced, or after a power cut a torn file would pass for one that the job wrote."""
        sync_folder(self.source)
        os.unlink(self._unfinished)
        sync([self.scratch])

    def _tops(self, work: str | None) -> dict[str, str]:
        tops = {self.output: ""} | ({self.source: work} if work else {})
        return tops | {before: tops[now] for now, before in (self.moved_from or {}).items() if now in tops}

    def with_inner_links(self, tree: Tree) -> Tree:
        return with_inner_links(tree, self._tops(None))

    def _work(self, digests: Digests, problems: Problems) -> _Work:
        """What differs from the code as it was laid out, in the first folder of the output where it hides nothing."""
        code, unread = self._read("code", read_tree), Problems()
        now = with_digests(scan(self.source, unread, _is_work), digests, unread)
        changed = {
            name: entry
            for name, entry in now.items()
            if not entry.is_unchanged_from(code.get(name)) and not entry.target.startswith(POD_MOUNTS)
        }
        changed = with_parents(changed, now)
        deleted = [name for name in code.keys() - now.keys() if not is_within(name, unread) and name not in _REMADE]
        ours = set(self.written().values())
        for number in itertools.count(1):
            folder = WORK if number == 1 else f"{WORK}-{number}"
            tree = with_inner_links(beneath(folder, changed), self._tops(folder))
            others = {name: entry for name, entry in look_up(self.output, tree).items() if name not in ours}
            if all(entry.holds_the_same(tree[name]) for name, entry in with_digests(others, digests, {}).items()):
                break
        problems |= {os.path.normpath(f"{folder}/{name}"): reason for name, reason in unread.items()}
        written = {name: f"{folder}/{name}" for name in changed} | dict.fromkeys(deleted, "")
        # Without the note, the job's own files can't be told from stale ones. All are kept, and none passed on.
        return _Work(folder, tree, written if os.path.exists(f"{self.scratch}/code") else {})

    # Handing over

    def listing(
        self, paths: Collection[str] = (), *, has_ended: bool, with_work: bool = False, digests: Digests | None = None
    ) -> Listing:
        """The output as it is to be kept. While the task runs, what it writes beside its code needs `with_work`."""
        digests, problems = digests or self.digests(), Problems()
        tree, work = scan(self.output, problems), None
        if (has_ended or with_work) and self.has_code():
            work = self._work(digests, problems)
            outdated = set() if problems else set(self.written().values())
            tree = with_parents({name: entry for name, entry in tree.items() if name not in outdated}, tree) | work.tree
        tree = with_inner_links(tree, self._tops(work.folder if work else None))
        if paths:
            tree = select(tree, paths)
            problems = {name: reason for name, reason in problems.items() if is_within(name, {*paths, *tree})}
        tree = with_digests(tree, digests, problems)
        if has_ended:  # a file that is mapped into memory can change without a trace
            digests.save()
        return Listing(self._with_short_places(tree), problems, self.seed(), work.written if work else None)

    def changed_between(self, since: float, until: float, jobs: list[int], *, hidden: bool) -> Listing:
        """Of a folder in which `jobs` ran in place. Without `hidden`, the dot files at its top are left out.

        Its `written` has the source files that are known to be theirs.
        """

        def is_wanted(name: str, status: os.stat_result) -> bool:
            if not _is_work(name, status) or os.path.basename(name) == ".git" or (name[0] == "." and not hidden):
                return False
            if stat.S_ISDIR(status.st_mode):
                return not any(os.path.lexists(f"{self.output}/{name}/{marker}") for marker in SOFTWARE_MARKERS)
            return since <= status.st_ctime <= until

        problems = Problems()
        found = scan(self.output, problems, is_wanted)
        tree = with_parents({name: entry for name, entry in found.items() if entry.kind != "folder"}, found)
        problems.clear()  # a folder that its owner can't read is none that their job wrote in
        tree = with_digests(self.with_inner_links(tree), Digests(), problems)
        top, source = os.path.realpath(self.output), [name for name in tree if is_source(name, 0) or ".json" in name]
        written = {name: name for name in source if not set(left_by(f"{top}/{name}")).isdisjoint(jobs)}
        return Listing(self._with_short_places(tree), problems, {}, written)

    def _with_short_places(self, tree: Tree) -> Tree:
        def short(place: str) -> str:
            if self.source and place.startswith(f"{self.source}/"):
                return f"source{place[len(self.source) :]}"
            return f"output/{place[len(self.output) :].lstrip('/')}"

        return {name: entry._replace(place=short(entry.place) if entry.digest else "") for name, entry in tree.items()}

    def open(self, place: str) -> IO[bytes]:
        """A file of a listing. An admin may be asking, so no link may lead to the owner's other files."""
        top, _, name = place.partition("/")
        folder = {"output": self.output, "source": self.source}.get(top)
        path = os.path.join(os.path.realpath(folder or "/"), name)
        if not folder or "\0" in name or name.startswith("/") or os.path.realpath(path) != path:
            raise OSError(0, "It is no file of the job's", name)
        return open_plain(path)

    def settle(self) -> Listing:
        """For an output that stays here: adds what was written beside the code, and syncs all. Safe to repeat."""
        problems, written = Problems(), None
        if self.scratch:
            shutil.rmtree(f"{self.scratch}/{INPUT_COPIES}", ignore_errors=True)
            _remove_read_only(f"{self.scratch}/{STEP_INPUTS}")
        if self.has_code():
            written = self._move_work(problems)
        elif self.source and os.path.exists(f"{self.scratch}/written"):
            written = self.written()
        if os.path.isdir(self.output):
            sync_folder(self.output)
            with suppress(PermissionError):  # if the job could not have made it there, it is no news to the disk
                sync([os.path.dirname(os.path.normpath(self.output))])
        if written is not None and not problems:
            self.note_written(written)
            self.clear_code()
        return Listing({}, problems, {}, written)

    def _move_work(self, problems: Problems) -> Written:
        digests = self.digests()
        with incoming(self.output, "merge"):  # a gang's ranks may share the folder
            work = self._work(digests, problems)
            outdated = [] if problems else [name for name in self.written().values() if name and name not in work.tree]
            own = scan(self.output, {}) if work.tree else {}
            moved = with_inner_links(own, {self.source: work.folder})
            links = {name: entry for name, entry in moved.items() if entry != own[name]}
            try:
                check_out(self.output, dict.fromkeys(outdated) | links | work.tree, linked, digests)
            except OSError as error:
                if is_for_want_of_space(error):
                    raise  # which is worth waiting for
                files = (name for name, entry in work.tree.items() if entry.kind == "file")
                present = look_up(self.output, work.tree)
                problems |= {name: why(error) for name in files if name not in present} or {work.folder: why(error)}
        digests.save()
        return work.written


def _remove_read_only(folder: str) -> None:
    """With its owner's rights, which a read-only folder stops, even where this process is root's."""
    for parent, folders, _ in os.walk(folder) if not os.path.islink(folder) else ():
        for path in (os.path.join(parent, name) for name in folders):
            with suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _is_work(name: str, status: os.stat_result) -> bool:
    return os.path.basename(name) != "__pycache__" and name not in _REMADE
