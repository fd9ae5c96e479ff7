"""Keeps a replica to the files that its version holds, also where a library reads them without Python's `open`."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from jupyter_deque.content.listing import shown
from jupyter_deque.content.matching import count_unchanged
from jupyter_deque.content.tree import Tree
from jupyter_deque.formats.files import fingerprint
from jupyter_deque.node.submitted import namespace
from jupyter_deque.node.submitted.telling import names_of, report, say
from jupyter_deque.payload.site.deque_submitted import beneath, in_real_folder, is_state, read_lines
from jupyter_deque.payload.site.deque_version import has_changed_in_words

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode

_WEIGHTS = ".safetensors .gguf .onnx .pt .pth .arrow .feather .tflite .bin .ubj .bst .cbm .keras .pb .engine .faiss"
LARGE_BYTES = 2**26
PAUSE_S = 0.05
GONE_AFTER_S = 1
"""Some programs remove a file just before they write it."""
RESTS_PER_LOOK = 50
"""So that looking at very many files takes little of a CPU."""


def _is_weights(path: str) -> bool:
    """Libraries read or map these without Python's `open`, so the guard can't keep a later rewrite from them."""
    return os.path.splitext(path)[1] in _WEIGHTS.split()


class Held:
    def __init__(self, code: "FrozenCode", known: set[str], files: Tree) -> None:
        """`known` has all stored files, and `files` those that can be put back."""
        self._code, self._known = code, known
        self.fingerprints = {in_real_folder(path): before for path, before in code["held"].items()}
        self.stored = {path: files[path] for path in self.fingerprints if path in files}
        self._mounted: dict[str, str] = {}
        self._gone_since: dict[str, float] = {}
        self._listed = set(map(os.path.dirname, code["listings"]))

    def is_state(self, path: str) -> bool:
        stores = self._code["store"], os.path.dirname(self._code["journal"])  # a container's guard has only the second
        return any(is_state(store, self._code["marks_root"], path) for store in stores)

    def weights(self) -> Tree:
        """To be mounted from the start."""
        return {path: entry for path, entry in self.stored.items() if _is_weights(path) and not self.is_state(path)}

    def to_link(self, changed: Collection[str]) -> set[str]:
        """In a mirror. Data that replicas may yet write must be one file for all of them.

        Weights are copied, as is all that matches a pattern of which one has changed, since more is likely to.
        """
        likely_to_change = {*changed, *self.weights()}
        for pattern, names in self._code["listings"].items():
            paths = {f"{os.path.dirname(pattern)}/{name}" for name in names}
            if not paths.isdisjoint(changed):
                likely_to_change |= paths
        return {path for path in self.stored if path not in likely_to_change or self.is_state(path)}

    def is_large(self, path: str) -> bool:
        return path in self.stored and self.stored[path].size > LARGE_BYTES

    def mount(self, path: str, copy: str | None = None) -> None:
        """Without a `copy`, the stored file itself, which nothing may write."""
        namespace.bind(source := copy or self.stored[path].place, path, read_only=not copy)
        self._mounted[path] = source

    def note_mounts_elsewhere(self, paths: Iterable[str]) -> None:
        """Those of a container last as long as the files beneath them. Held open, those keep their inodes."""
        for path in paths:
            with suppress(OSError):
                self._mounted[path] = f"/proc/self/fd/{os.open(path, os.O_PATH)}"

    def why_not_the_same(self) -> str | None:
        """Of those that can't be put back. With another, this replica would answer unlike the rest."""
        return self._changed_file() or self._changed_folder()

    def _name(self, path: str) -> str:
        return names_of(self._code, [path])[0]

    def _changed_file(self) -> str | None:
        snapshot = self._code["snapshot"]
        for path in self.fingerprints.keys() - self.stored.keys():
            inside = snapshot and beneath(path, os.path.realpath(snapshot["root"]))
            now = fingerprint(snapshot["copy"] + inside if snapshot and inside else path)
            if now != self.fingerprints[path] and not self.is_state(path):
                return has_changed_in_words(self._name(path))
        return None

    def _changed_folder(self) -> str | None:
        for folder, pattern, count in self._code["counted"]:
            now = count_unchanged(folder, pattern, int(self._code["held_ns"]), self._known, self.is_state)
            if now is not None and now < count:
                return has_changed_in_words(f"One of {self._name(folder + '/')}{shown(pattern)}")
        return None

    def _has_changed(self, path: str) -> bool:
        if (now := fingerprint(path)) != "gone":
            self._gone_since.pop(path, None)
            return now != self.fingerprints[path]
        return time.monotonic() > self._gone_since.setdefault(path, time.monotonic()) + GONE_AFTER_S

    def _put_back(self, copies: Collection[str], can_mount: bool) -> str | None:
        """Or else why the replica must make way for one that starts with copies. A rename takes a mount away."""
        for path in self.stored:
            if path in copies or not self._has_changed(path) or self.is_state(path):
                continue
            with suppress(OSError):
                if path in self._mounted and os.path.samefile(path, self._mounted[path]):
                    continue
                if can_mount and not os.path.islink(path):
                    self.mount(path)
                    continue
            is_guarded = ["read", path] in (entry[:2] for entry in read_lines(self._code["journal"]))
            is_missed = path in self._gone_since and os.path.dirname(path) in self._listed  # by whatever lists it
            if _is_weights(path) or not is_guarded or is_missed:
                return f"{self._name(path)} has changed, so a replica with this version's copy takes its place."
        return None

    def watch(self, copies: Collection[str], *, can_mount: bool) -> None:
        """In a child, which ends this process before it goes on answering with other files. `copies` can't change."""
        replica = os.getpid()
        if not (self.fingerprints or self._code["counted"]):
            return
        if can_mount:
            namespace.share_later_mounts()
        if os.fork():
            return
        try:
            count_at, makes_way = 0.0, None
            while os.getppid() == replica:
                began = time.monotonic()
                why = self._changed_file() or (makes_way := self._put_back(copies, can_mount))
                took = time.monotonic() - began
                if not why and began >= count_at:
                    why = self._changed_folder()
                    count_at = began + max(1, (time.monotonic() - began - took) * RESTS_PER_LOOK)
                if why:
                    say(why)
                    report(self._code, failure=why, requeue=bool(makes_way))
                    os.kill(replica, signal.SIGKILL)  # with SIGTERM, it would finish its open requests
                    break
                time.sleep(min(1, max(PAUSE_S, took * RESTS_PER_LOOK)))
        finally:
            os._exit(0)
