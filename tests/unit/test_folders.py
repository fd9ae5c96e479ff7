"""Folders through which other accounts reach their files."""

import stat
from pathlib import Path

import pytest

from jupyter_deque.node.folders import make_passable


@pytest.mark.parametrize("asked_for", ["job", "job/input"])
def test_a_folder_that_a_kill_left_closed_is_opened_and_a_private_one_is_not(tmp_path, monkeypatch, asked_for):
    def die(*_):
        raise SystemExit

    (home := tmp_path / "home").mkdir(0o700)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "chmod", die)
        with pytest.raises(SystemExit):
            make_passable(home / "job")
    make_passable(home / asked_for)
    modes = [stat.S_IMODE(folder.stat().st_mode) for folder in (home, home / "job", home / asked_for)]
    assert modes == [0o700, 0o711, 0o711]
