"""What a snapshot's job reaches through its view, on a host that allows no mounts."""

import os
from pathlib import Path

from jupyter_deque.node.submitted.view import View


def test_a_large_folder_is_copied_and_only_what_was_written_stays(tmp_path, monkeypatch):
    root, copy, view = (tmp_path / name for name in ("root", "copy", "view"))
    for name in ("data/a", "data/b", "data/locked/c"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("original")
    (root / "data/locked/to-b").symlink_to("../b")
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK or "locked" not in str(path))  # for root too
    for link, target in ((copy / "data", view / "original/data"), (view / "original", root)):
        link.parent.mkdir()
        link.symlink_to(target)
    (protected := View(str(root), str(copy), str(view))).lead_to_copies()
    assert (copy / "data/locked/c").resolve() == root / "data/locked/c"
    for name in ("data/new", "data/locked/to-b"):
        (copy / name).write_text("job")
    protected.keep_what_was_written()
    assert {path.read_text() for path in root.rglob("*") if path.is_file()} == {"original"}
    own = {path.name: path.read_text() for path in Path(copy, "data").iterdir() if not path.is_symlink()}
    assert own == {"b": "job", "new": "job"}
