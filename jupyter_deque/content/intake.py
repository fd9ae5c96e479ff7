"""The receiving end of a folder's transfer. Nothing in the folder changes until all its new files are on its disk."""

import errno
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from jupyter_deque.content.checkout import check_out, incoming, moved_out_of
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.merge import Merge, merge
from jupyter_deque.content.scan import look_up, scan, with_digests, with_inner_links
from jupyter_deque.content.store import ContentStore
from jupyter_deque.content.transfer import Want
from jupyter_deque.content.tree import Problems, Tree, beneath

SPARE_BYTES = 2**23
"""Left free, so that the database and the logs can still be written."""


def require_space(folder: str, wants: list[Want], reserve_bytes: int = 0) -> None:
    """Refuses a transfer that would fill the disk. The smaller it is, the more of the reserve it may use."""
    disk, size = shutil.disk_usage(folder), sum(want.size - want.offset for want in wants)
    if wants and disk.total and disk.free < size + max(SPARE_BYTES, min(size, reserve_bytes)):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@dataclass
class Intake:
    """`base` and `written_at` are as for `merge`."""

    folder: str
    theirs: Tree
    base: Tree
    digests: Digests
    written_at: float | None = None

    def run(
        self, label: str, ask: Callable[[list[Want]], IO[bytes]], reserve_bytes: int = 0
    ) -> tuple[dict[str, str], Problems]:
        """`ask` gives a stream of the files. Returns the names that are kept twice, and those that did not come."""
        with incoming(self.folder, label) as store:
            wants = self._plan(store)[1]
            require_space(self.folder, wants, reserve_bytes)
            lost = store.receive(ask(wants))
            problems = {name: lost[entry.digest] for name, entry in self.theirs.items() if entry.digest in lost}
            if problems:  # what they replace stays, then
                self.theirs = {name: entry for name, entry in self.theirs.items() if name not in problems}
                self.base = {name: entry for name, entry in self.base.items() if name in self.theirs}
            with incoming(self.folder, "merge"):
                merged, wants = self._plan(store)
                if wants:
                    raise ConnectionError("its folder changed meanwhile")
                for name, other_name in merged.moves.items():
                    os.replace(os.path.join(self.folder, name), os.path.join(self.folder, other_name))
                check_out(self.folder, merged.changes, moved_out_of(store, merged.changes.values()), self.digests)
        self.digests.save()
        return merged.kept_twice, problems

    def _plan(self, store: ContentStore) -> tuple[Merge, list[Want]]:
        ours = look_up(self.folder, self.theirs.keys() | self.base.keys())
        for name, entry in list(ours.items()):
            if entry.kind == "folder" and name in self.theirs and self.theirs[name].kind != "folder":
                ours |= beneath(name, scan(entry.place, {}))
        ours = with_inner_links(ours | with_digests(ours, self.digests, {}), {self.folder: ""})
        merged = merge(ours, self.theirs, self.base, self.written_at)
        needed = (entry for name, entry in merged.changes.items() if entry and not entry.holds_the_same(ours.get(name)))
        return merged, store.wants(needed)
