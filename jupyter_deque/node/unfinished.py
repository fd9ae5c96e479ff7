"""Which of a running task's files may be half written. Standard library only, so that a pod can run it."""

import os
import re
import stat
import time
from contextlib import suppress

from jupyter_deque.content.digests import Digests
from jupyter_deque.content.listing import Listing
from jupyter_deque.node.job_files import JobFiles

OPEN = "It is being written"
RECENT = "It has just been written, and others may belong with it"
RECENT_S = 5
_ALWAYS_WHOLE = re.compile(r"\.(log|out|err|txt|csv|tsv|jsonl|wandb|ipynb)$|\.tfevents\.[^/]*$")
"""Logs, of which any beginning is of use, and notebooks, which are replaced whole."""


def open_for_writing() -> set[int]:
    """The inodes that this host's processes have so, as far as we may see."""
    inodes = set()
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            for link in os.listdir(folder := f"/proc/{pid}/fd"):
                with suppress(OSError):
                    is_for_writing = os.lstat(f"{folder}/{link}").st_mode & stat.S_IWUSR
                    if is_for_writing and stat.S_ISREG((status := os.stat(f"{folder}/{link}")).st_mode):
                        inodes.add(status.st_ino)
    return inodes


def listing_so_far(own: JobFiles) -> Listing:
    """Its digests are kept apart, since a file that is mapped into memory can change without a trace."""
    digests = Digests(f"{own.scratch}/digests-so-far")
    found = own.listing(has_ended=False, with_work=True, digests=digests)
    digests.save()
    return found


def unfinished(own: JobFiles, found: Listing, open_inodes: set[int]) -> dict[str, str]:
    """OPEN or RECENT, by name. `open_inodes` are from after the listing, so any other file was whole in it."""
    states, since = {}, time.time() - RECENT_S
    for name, entry in found.tree.items():
        if entry.kind != "file" or _ALWAYS_WHOLE.search(name):
            continue
        top, _, place = entry.place.partition("/")
        try:
            now = os.lstat(f"{own.source if top == 'source' else own.output}/{place}")
        except OSError:
            states[name] = OPEN
            continue
        if now.st_ino in open_inodes or (now.st_size, now.st_mtime_ns) != (entry.size, entry.modified_ns):
            states[name] = OPEN
        elif now.st_ctime > since:
            states[name] = RECENT
    return states
