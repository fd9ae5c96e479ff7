"""The folder through which a snapshot links to the large files that it left out. Outside the job it is a plain link."""

import json
import os
from pathlib import Path

from jupyter_deque.content.checkout import linked
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import replacing
from jupyter_deque.content.scan import scan
from jupyter_deque.content.tree import Tree
from jupyter_deque.node.folders import remove_tree
from jupyter_deque.node.lay_out import lay_over
from jupyter_deque.node.submitted import namespace
from jupyter_deque.node.submitted.stand_ins import StandIns


class View:
    def __init__(self, root: str, copy: str, view: str) -> None:
        self._root, self._copy, self._view = root, copy, view
        self._written = f"{copy}/.deque-written"  # there, it is kept even if the host goes down
        self._original, self._stand_ins, self._note = f"{view}/original", f"{view}/stand-ins", f"{view}/stand-ins.json"
        self.is_used = os.path.exists(self._original)

    def mount(self) -> None:
        """As an overlay that takes the job's writes, or else read-only."""
        namespace.cover(self._view)
        os.mkdir(original := self._original)
        for folder in (self._written, work := f"{self._view}.work"):
            os.makedirs(folder, exist_ok=True)
        layers = {"lowerdir": self._root, "upperdir": self._written, "workdir": work}
        is_apart = not os.path.realpath(self._copy).startswith(os.path.join(os.path.realpath(self._root), ""))
        if not is_apart or namespace.has_mounts_within(self._root) or not namespace.try_overlay(layers, original):
            namespace.bind(self._root, original, read_only=True)

    def lead_to_copies(self) -> None:
        """Where it can't be mounted. Raises TooMuch."""
        if not os.path.exists(self._note):  # or they have what an attempt wrote before its host went down
            remove_tree(Path(self._stand_ins))
            os.mkdir(self._stand_ins)
            targets, top = {entry.target for entry in scan(self._copy, {}).values()}, f"{self._original}/"
            try:
                names = sorted(target[len(top) :] for target in targets if target.startswith(top))
                StandIns(self._root, self._copy, self._stand_ins).make(names)
            except BaseException:
                remove_tree(Path(self._stand_ins))
                raise
            with replacing(self._note, synced=True) as note:
                note.write(json.dumps(_stamps(_files_in(self._stand_ins))).encode())
        self._lead_to(self._stand_ins)

    def _lead_to(self, folder: str) -> None:
        os.symlink(folder, draft := f"{self._original}.{os.urandom(6).hex()}")
        os.replace(draft, self._original)

    def _written_in_copies(self) -> Tree:
        if not os.path.exists(self._note):
            return {}
        self._lead_to(self._root)
        with open(self._note) as note:
            before, files = json.load(note), _files_in(self._stand_ins)
        return {name: files[name] for name, stamp in _stamps(files).items() if before.get(name) != stamp}

    def keep_what_was_written(self) -> None:
        """It takes the place of the links that it was written through, unless the job has replaced those."""
        root = os.path.join(os.path.realpath(self._root), "")
        files = _files_in(self._written) | self._written_in_copies()
        still_linked = {name for name in files if os.path.realpath(f"{self._copy}/{name}").startswith(root)}
        lay_over(self._copy, {name: files[name] for name in still_linked}, linked, Digests())
        Path(self._note).unlink(missing_ok=True)
        for folder in (self._written, f"{self._view}.work", self._stand_ins):
            remove_tree(Path(folder))


def _files_in(folder: str) -> Tree:
    return {name: entry for name, entry in scan(folder, {}).items() if entry.kind != "folder"}


def _stamps(files: Tree) -> dict[str, list[int]]:
    return {name: [entry.size, entry.modified_ns] for name, entry in files.items()}
