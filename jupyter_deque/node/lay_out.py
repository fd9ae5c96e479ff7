"""A task's first step: makes its copy of the code, with what earlier jobs and attempts wrote beside theirs.

It runs as the job's user. Standard library only, so that a pod can run it.
"""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Callable
from typing import IO, NamedTuple

from jupyter_deque.content.checkout import Changes, Take, check_out, copied, linked
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import open_plain, why
from jupyter_deque.content.listing import Written, read_names, send_names, shown
from jupyter_deque.content.scan import look_up, scan, with_digests
from jupyter_deque.content.store import ContentStore
from jupyter_deque.content.streams import read_line, send_line
from jupyter_deque.content.tree import Entry, leads_to, parents
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.left_out import stand_in_for_original
from jupyter_deque.payload.unpack import unpack

PLAN = "plan"
SEARCH_S = 3


class Plan(NamedTuple):
    """What goes over the code. The controller leaves it in the task's scratch folder."""

    inherited: str | None = None
    """The tree of what its predecessors wrote."""
    deleted: tuple[str, ...] = ()
    """By them."""
    written: Written | None = None
    """By its last attempt, or by the job that it resumes. Those files are in its output."""
    output_in_place: str | None = None
    """That one's output, if it ran in the user's folder. What it inherits then has its own newer files."""

    def send(self, stream: IO[bytes]) -> None:
        send_line(stream, {"inherited": self.inherited, "output_in_place": self.output_in_place})
        send_names(stream, dict.fromkeys(self.deleted, ""))
        send_names(stream, self.written or {})

    @classmethod
    def read(cls, stream: IO[bytes]) -> Plan:
        head = read_line(stream)
        return cls(head["inherited"], tuple(read_names(stream)), read_names(stream), head["output_in_place"])


def lay_out(files: JobFiles, store: ContentStore, key: str, root: str, view: str | None) -> None:
    """`key` is the snapshot's, if there is one, and `root` its original's path.

    `view` is None if this node doesn't see that. Otherwise `left_out` explains it.
    """
    if files.has_code():
        return  # as the last attempt left it, since its files could not be moved
    plan, digests = Plan(), files.digests()
    if os.path.exists(f"{files.scratch}/{PLAN}"):
        with open_plain(f"{files.scratch}/{PLAN}") as file:
            plan = Plan.read(file)
    files.clear_code()
    if key and store.kind(key) == "tree":
        check_out(files.source, store.tree(key), copied, digests, synced=False)
    elif key:
        unpack(store.path(key), files.source)
    if root and view is None:
        _cut_links_to_original(files.source, root)
    elif root:
        stand_in_for_original(files.source, root, view or "")
    inherited = dict.fromkeys(plan.deleted) | store.tree(plan.inherited) if plan.inherited else {}
    # What goes over the noted tree counts as the job's own.
    if plan.output_in_place is None:
        lay_over(files.source, inherited, copied, digests)
        files.note_tree("code", with_digests(scan(files.source, {}), digests, {}))
        lay_over(files.source, _earlier_work(files, plan.written or {}), linked, digests)
    else:
        files.note_tree("code", with_digests(scan(files.source, {}), digests, {}))
        lay_over(files.source, inherited, copied, digests)
        redirect_links(files.source, plan.output_in_place, files.output, lambda _: True)
    files.note_written(plan.written or {})
    digests.save()
    files.finish_code()


def redirect_links(folder: str, old: str, new: str, is_the_jobs: Callable[[os.stat_result], bool]) -> None:
    """Makes a job's links to its earlier output lead to its new one, so that the old is never written again."""
    give_up_at = time.monotonic() + SEARCH_S

    def is_wanted(name: str, status: os.stat_result) -> bool:
        if stat.S_ISDIR(status.st_mode):  # the rest of a vast folder is data
            return not name.endswith(".git") and ("/" not in name or time.monotonic() < give_up_at)
        return stat.S_ISLNK(status.st_mode) and is_the_jobs(status)

    found = scan(folder, {}, is_wanted) if old else {}
    links = {name: entry for name, entry in found.items() if f"{entry.target}/".startswith(f"{old}/")}
    changes = {name: entry._replace(target=new + entry.target[len(old) :]) for name, entry in links.items()}
    check_out(folder, changes, copied, Digests())


def _cut_links_to_original(source: str, root: str) -> None:
    """What the snapshot left out is missing here. A folder is there but empty, so that the job can write in it."""
    for name, entry in scan(source, {}).items():
        if entry.target.rstrip("/") == os.path.join(root, name):
            os.unlink(entry.place)
            if entry.target.endswith("/"):
                os.mkdir(entry.place)


def _earlier_work(files: JobFiles, written: Written) -> Changes:
    found = files.with_inner_links(look_up(files.output, filter(None, written.values())))
    names = {stored: name for name, stored in written.items()}

    def moved_back(stored: str, entry: Entry) -> Entry:
        if entry.kind != "link" or entry.target.startswith("/"):
            return entry
        top, target = stored.partition("/")[0], leads_to(stored, entry)
        leads_to_output = not f"{target}/".startswith((f"{top}/", "../")) and (target in outputs or target == ".")
        return entry._replace(target=os.path.normpath(f"{files.output}/{target}")) if leads_to_output else entry

    outputs = look_up(files.output, (leads_to(n, e) for n, e in found.items() if e.kind == "link"))
    deleted = dict.fromkeys(name for name, stored in written.items() if not stored)
    return deleted | {names[stored]: moved_back(stored, entry) for stored, entry in found.items() if stored in names}


def lay_over(source: str, changes: Changes, take: Take, digests: Digests) -> None:
    """A link to one of the original's folders becomes a folder of links, so that the original is not written."""
    for folder in sorted({parent for name, entry in changes.items() if entry for parent in parents(name)}):
        path = os.path.join(source, folder)
        if os.path.islink(path) and os.path.isdir(path):
            original = os.readlink(path) if os.readlink(path).startswith("/") else os.path.realpath(path)
            os.unlink(path)
            os.mkdir(path)
            for child in os.listdir(original):
                os.symlink(os.path.join(original, child), os.path.join(path, child))
    check_out(source, changes, take, digests, synced=False)


def main() -> None:
    store, key, root, sight, *folders = sys.argv[1:]
    view = {"unseen": None, "mounted": "", "seen": f"{folders[2]}/view"}[sight]
    try:
        lay_out(JobFiles(folders[0], folders[1], folders[2]), ContentStore(store), key, root, view)
    except (OSError, ValueError) as error:
        name = getattr(error, "filename", None)
        sys.exit(f"Could not unpack the snapshot: {why(error)[:500]}{f' ({shown(str(name))})' if name else ''}.")
