"""What the controller has of a running task's files, round by round."""

import asyncio
import os

import pytest

from jupyter_deque.backends import running_copy
from jupyter_deque.backends.file_client import open_own_file_server
from jupyter_deque.backends.folders import with_calls
from jupyter_deque.backends.stager import Stager
from jupyter_deque.backends.staging import Staging
from jupyter_deque.node import unfinished
from jupyter_deque.node.accounts import account_of_uid
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.job_folder import JobFolder
from jupyter_deque.protocol.tasks import Order, Place

PLACE = Place("jobs", "1")


class Rank:
    def __init__(self, folder, rank=0):
        self.home, self.output = JobFolder(folder / "home", "store", PLACE), folder / f"output-{rank}"
        self.output.mkdir()
        (scratch := folder / f"scratch-{rank}").mkdir()
        here = {"owner": lambda: account_of_uid(os.geteuid()), "reserve": int, "log": folder / "log", "home": self.home}
        files = JobFiles(str(self.output), scratch=str(scratch))
        staging = Staging(**here, account="", store=None, store_there="", files=files, may_lose_disk=True)
        order = Order(place=PLACE, node="one", rank=rank, time_limit_s=60)
        self.stager = Stager(order, staging, None, open_own_file_server, lambda: None)

    def kept(self):
        return {path.name: path.read_text() for path in self.home.output.glob("*")}

    def after_round(self):
        asyncio.run(with_calls(self.stager._running_copy._copy_whole_files))
        return self.kept()

    def after_its_end(self):
        asyncio.run(self.stager.fetch_output())
        return self.kept()


@pytest.fixture(autouse=True)
def _nothing_is_recent(monkeypatch):
    monkeypatch.setattr(unfinished, "RECENT_S", -1)


def test_half_a_checkpoint_never_replaces_a_whole_one(tmp_path, monkeypatch):
    task = Rank(tmp_path)
    for name in ("model", "optimiser"):
        (task.output / name).write_text("1")
    with (task.output / "train.log").open("w", buffering=1) as log:
        log.write("a\n")
        assert task.after_round() == (first := {"model": "1", "optimiser": "1", "train.log": "a\n"})
    (task.output / "model").write_text("2")
    with (task.output / "optimiser").open("wb", buffering=0) as file:
        file.write(b"half")
        assert task.after_round() == first
        monkeypatch.setitem(running_copy.PATIENCE_S, unfinished.OPEN, 0)
        assert task.after_round() == first | {"model": "2"}
    monkeypatch.setattr(unfinished, "RECENT_S", 999)
    assert task.after_round() == first | {"model": "2"}
    assert task.after_its_end() == first | {"model": "2", "optimiser": "half"}


def test_what_was_deleted_goes_a_round_later(tmp_path):
    task = Rank(tmp_path)
    (task.output / "old").write_text("1")
    task.after_round()
    (task.output / "old").unlink()
    assert task.after_round() == {"old": "1"}
    (task.output / "new").write_text("2")
    assert task.after_round() == {"new": "2"}


def test_no_rank_replaces_or_deletes_anothers_file(tmp_path):
    ranks = Rank(tmp_path), Rank(tmp_path, 1)
    for text in ("a", "bb"):
        for number, rank in enumerate(ranks):
            (rank.output / "both").write_text(f"{text}{number}")
            (rank.output / f"own-{number}").write_text(text)
            rank.after_round()
    assert ranks[0].kept() == {"both": "bb0", "own-0": "bb", "own-1": "bb"}
    ranks[1].after_its_end()
    assert sorted(ranks[0].after_its_end().values()) == ["bb", "bb", "bb0", "bb1"]
