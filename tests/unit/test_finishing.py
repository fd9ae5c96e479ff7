"""A keeper's own look at a job's source, which spares a process where nothing has changed."""

import json
import os

import pytest

from jupyter_deque.content.stamps import stamp_of
from jupyter_deque.node.accounts import NOBODY_UID
from jupyter_deque.node.keeper import frozen_code


@pytest.fixture
def code(tmp_path):
    (source := tmp_path / "train.py").write_text("print(1)\n")
    (tmp_path / "tree").write_text(json.dumps(["0/train.py", "file"]) + "\n")
    folder = str(tmp_path)
    stamp = stamp_of([str(source)])
    paths = {"store": folder, "roots": [folder], "scratch": folder, "journal": f"{folder}/journal"}
    return paths | {"key": "tree", "snapshot": None, "stamp": stamp}


@pytest.mark.parametrize(
    ("written", "needs"),
    [
        pytest.param("results.csv", False, id="a result beside the code"),
        pytest.param("train.py", True, id="an edit during the run"),
        pytest.param("changed", True, id="an edit before the start"),
        pytest.param("tree", True, id="a tree that can't be read"),
    ],
)
def test_only_unchanged_source_needs_no_finishing(tmp_path, code, written, needs):
    (tmp_path / written).write_text("something else\n")
    assert frozen_code.needs_finishing(code, None) is needs


def test_a_path_that_hangs_does_not_hold_up_the_keeper(tmp_path, code, monkeypatch):
    monkeypatch.setattr(frozen_code, "PATIENCE_S", 0.01)
    os.mkfifo(tmp_path / "hangs")
    try:
        assert frozen_code.needs_finishing(code | {"key": "hangs"}, None)
    finally:
        (tmp_path / "hangs").write_text("")  # which lets the thread go


def test_the_keeper_looks_with_the_users_rights_and_keeps_its_own(tmp_path, code):
    (tmp_path / "tree").chmod(0o600)
    assert frozen_code.needs_finishing(code, {"uid": NOBODY_UID, "gid": NOBODY_UID, "groups": []})
    assert not frozen_code.needs_finishing(code, None)
