"""A job's folder on a host: its log, inputs, reports and default output.

The folder itself belongs to Deque, so a job can write in its files but never swap one for a link.
"""

from __future__ import annotations

import os
import shutil
import stat
from pathlib import Path

from jupyter_deque.machine.accounts import Account
from jupyter_deque.machine.keeper.log import Log


def jobs_folder(home: Path, store_id: str) -> Path:
    """By store, since a new database counts its jobs from 1 again."""
    return home / "jobs" / store_id


class JobFolder:
    def __init__(self, jobs: Path, job: int) -> None:
        self.path = jobs / str(job)
        self.log = self.path / "log"
        self.input = self.path / "input"
        self.output = self.path / "output"

    def reports(self, attempt: int) -> Path:
        return self.path / f"reports-{attempt}.jsonl"

    def prepare(self, account: Account, attempt: int, inputs: dict[str, str]) -> None:
        """Safe to repeat. The output of earlier attempts stays."""
        make_passable(self.path)
        self.output.mkdir(0o700, exist_ok=True)
        self.reports(attempt).touch(0o600)
        owned = [self.output, self.reports(attempt)]
        for name, text in inputs.items():
            make_passable(self.input)
            (self.input / name).touch(0o600)
            (self.input / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            owned.append(self.input / name)
        if not account.is_own:
            for path in owned:
                os.chown(path, account.uid, account.gid, follow_symlinks=False)

    def say(self, sentence: str) -> None:
        """Add a line of Deque's own to the log, if the disk allows."""
        try:
            make_passable(self.path)
            log = Log(str(self.log), 0)
        except OSError:
            return
        log.say(sentence)
        log.close()

    def log_size(self) -> int:
        try:
            return self.log.stat().st_size
        except FileNotFoundError:
            return 0

    def read_log(self, offset: int, limit: int) -> bytes:
        try:
            with self.log.open("rb") as file:
                return os.pread(file.fileno(), limit, offset)
        except FileNotFoundError:
            return b""

    def remove(self) -> None:
        remove_tree(self.path)


def make_passable(folder: Path) -> None:
    """A folder through which other accounts reach their own files, without seeing what else is there."""
    if not folder.is_dir():
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and os.geteuid() != 0:  # jobs leave read-only folders, which stop all but root
        for parent, folders, _ in os.walk(folder):
            for path in (Path(parent, name) for name in folders):
                if not path.is_symlink() and path.stat().st_uid == os.geteuid():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
