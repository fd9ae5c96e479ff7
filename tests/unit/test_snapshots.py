"""Packing and unpacking."""

import os
import tarfile

import pytest

from jupyter_deque.content.checkout import check_out, copied
from jupyter_deque.content.digests import Digests
from jupyter_deque.model.errors import TooLarge
from jupyter_deque.payload.unpack import unpack
from jupyter_deque.submit import packing


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_what_is_ignored_or_large_is_never_walked_and_is_linked_back(tmp_path, monkeypatch):
    root = tmp_path / "repo" / "project"
    lay_out(tmp_path, {"repo/.git/HEAD": "", "repo/.gitignore": "*.log\n", "outside": "far"})
    lay_out(root, {
        ".dequeignore": "\ufeffdata/ \r\n", "data/deep/a": "", "a.log": "", "src/.gitignore": "!keep.log\n",
        "src/keep.log": "", "src/run.sh": "", "env/pyvenv.cfg": "", "src/__pycache__/x.pyc": "", "big": "",
    })  # fmt: skip
    os.truncate(root / "big", 200 * 10**9)
    (root / "src/run.sh").chmod(0o755)
    (root / "near").symlink_to("src/run.sh")
    (root / "far").symlink_to("../../outside")
    walked, scandir = [], os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: walked.append(path.name) or scandir(path))
        contents = packing.pack(root, Digests())
    assert "data" not in walked
    assert sorted(contents.left_out) == ["a.log (ignored)", "big (large)", "data (ignored)", "env (large)"]

    (copy := tmp_path / "copy").mkdir()
    check_out(str(copy), contents.tree, copied, Digests())
    assert sorted(os.listdir(copy / "src")) == [".gitignore", "keep.log", "run.sh"]
    assert os.access(copy / "src/run.sh", os.X_OK)
    assert [(copy / name).resolve() for name in ("data", "near", "far")] == [
        root / "data",
        copy / "src/run.sh",
        tmp_path / "outside",
    ]


def test_a_large_file_with_a_long_name_arrives_whole(tmp_path):
    name, text = f"{'é' * 100}/{'f' * 200}", "0123456789" * 500_000
    lay_out(tmp_path / "project", {name: text})
    with tarfile.open(tmp_path / "archive", "w") as archive:
        archive.add(tmp_path / "project" / name, name)
    (tmp_path / "copy").mkdir()
    unpack(tmp_path / "archive", tmp_path / "copy")
    assert (tmp_path / "copy" / name).read_text() == text


def test_too_much_is_refused_with_the_largest_parts(tmp_path):
    for number in range(30):
        lay_out(tmp_path, {f"shards/{number}": ""})
        os.truncate(tmp_path / f"shards/{number}", packing.LARGE_FILE_BYTES)
    with pytest.raises(TooLarge, match=r"largest parts are: shards\. List data in \.dequeignore"):
        packing.pack(tmp_path, Digests())


@pytest.mark.parametrize(
    "members",
    [
        [("../out/x", tarfile.REGTYPE, "")],
        [("{out}/x", tarfile.REGTYPE, "")],
        [("a", tarfile.SYMTYPE, "{out}"), ("a/x", tarfile.REGTYPE, "")],
        [("a", tarfile.SYMTYPE, "{out}"), ("a/x", tarfile.SYMTYPE, "y")],
        [("a", tarfile.SYMTYPE, "{out}/x"), ("a", tarfile.REGTYPE, "")],
        [("a", tarfile.LNKTYPE, "/etc/hostname")],
        [("a", tarfile.CHRTYPE, "")],
        [("d/" * 1200 + "x", tarfile.REGTYPE, "")],
    ],
    ids=["up", "absolute", "through a link", "link through a link", "over a link", "hard link", "device", "deep"],
)
def test_unpacking_writes_nothing_outside(tmp_path, members):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    with tarfile.open(tmp_path / "archive", "w") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name.format(out=tmp_path / "out"))
            member.type, member.linkname = kind, target.format(out=tmp_path / "out")
            archive.addfile(member)
    with pytest.raises((ValueError, OSError)):
        unpack(tmp_path / "archive", tmp_path / "in")
    assert os.listdir(tmp_path / "out") == []
