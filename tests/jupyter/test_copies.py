from pathlib import Path

import pytest

from jupyter_deque.jupyter.copies import INDEX_NAME, Copies


def copy(folder: Path, version: str) -> Path | None:
    with Copies(folder).write("run.ipynb", version) as file:
        file.write(version.encode())
    return Copies(folder).find("run.ipynb", version)


def test_an_untouched_copy_is_brought_up_to_date(tmp_path):
    copy(tmp_path, "old")
    assert copy(tmp_path, "new") == tmp_path / "run.ipynb"
    assert (tmp_path / "run.ipynb").read_text() == "new"


def test_an_edited_copy_is_kept(tmp_path):
    copy(tmp_path, "old").write_text("my notes")
    assert Copies(tmp_path).find("run.ipynb", "old") == tmp_path / "run.ipynb"
    assert copy(tmp_path, "new") == tmp_path / "run-2.ipynb"
    assert (tmp_path / "run.ipynb").read_text() == "my notes"


def test_without_a_sound_ledger_every_file_is_the_users(tmp_path):
    copy(tmp_path, "old")
    (tmp_path / INDEX_NAME).write_text("{")
    assert copy(tmp_path, "new") == tmp_path / "run-2.ipynb"


def test_a_copy_that_breaks_off_leaves_nothing(tmp_path):
    with pytest.raises(ConnectionError), Copies(tmp_path).write("run.ipynb", "new"):
        raise ConnectionError
    assert list(tmp_path.iterdir()) == []
