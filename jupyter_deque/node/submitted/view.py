"""The folder through which a snapshot links to the large files that it left out. Outside the job it is a plain link."""

import os
from pathlib import Path

from jupyter_deque.content.checkout import linked
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.scan import scan
from jupyter_deque.node.folders import remove_tree
from jupyter_deque.node.lay_out import lay_over
from jupyter_deque.node.submitted import namespace


class View:
    def __init__(self, root: str, copy: str, view: str) -> None:
        self._root, self._copy, self._view = root, copy, view
        self._written = f"{copy}/.deque-written"  # there, it is kept even if the host goes down
        self.is_used = os.path.exists(f"{view}/original")

    def mount(self) -> None:
        """As an overlay that takes the job's writes, or else read-only."""
        namespace.cover(self._view)
        os.mkdir(original := f"{self._view}/original")
        for folder in (self._written, work := f"{self._view}.work"):
            os.makedirs(folder, exist_ok=True)
        layers = {"lowerdir": self._root, "upperdir": self._written, "workdir": work}
        is_apart = not os.path.realpath(self._copy).startswith(os.path.join(os.path.realpath(self._root), ""))
        if not is_apart or namespace.has_mounts_within(self._root) or not namespace.try_overlay(layers, original):
            namespace.bind(self._root, original, read_only=True)

    def keep_what_was_written(self) -> None:
        """It takes the place of the links that it was written through, unless the job has replaced those."""
        root = os.path.join(os.path.realpath(self._root), "")
        files = {name: entry for name, entry in scan(self._written, {}).items() if entry.kind != "folder"}
        still_linked = {name for name in files if os.path.realpath(f"{self._copy}/{name}").startswith(root)}
        lay_over(self._copy, {name: files[name] for name in still_linked}, linked, Digests())
        for folder in (self._written, f"{self._view}.work"):
            remove_tree(Path(folder))
