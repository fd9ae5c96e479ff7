"""A job's folder on a host: its log, inputs, reports and default output. A build has one too.

The folder itself belongs to Deque, so a job can write in its files but never swap one for a link.
"""

from __future__ import annotations

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from jupyter_deque.machine.accounts import Account
from jupyter_deque.wire.tasks import Launch, Place


class JobFolder:
    def __init__(self, deque_home: Path, store_id: str, place: Place) -> None:
        # Jobs are kept by store, since a new database counts them from 1 again.
        self.path = deque_home.joinpath(place.kind, *([store_id] if place.kind == "jobs" else []), place.name)
        self.log = self.path / "log"
        self.input = self.path / "input"
        self.output = self.path / "output"
        self.source = self.path / "source"
        self.home = self.path / "home"
        self.ready = self.path / "ready"
        """Marks a build that is whole."""

    def reports(self, attempt: int) -> Path:
        return self.path / f"reports-{attempt}.jsonl"

    def prepare(self, account: Account, attempt: int, launch: Launch) -> None:
        """Safe to repeat. The output of earlier attempts stays."""
        make_passable(self.input)
        owned = [self.output, *([self.source] if launch.steps else []), *([self.home] if launch.container else [])]
        for folder in owned:
            folder.mkdir(0o700, exist_ok=True)
        if launch.shared:
            self.output.chmod(0o755)
        self.reports(attempt).touch(0o600)
        owned.append(self.reports(attempt))
        for name, text in launch.inputs.items():
            (self.input / name).unlink(missing_ok=True)
            (self.input / name).touch(0o600)
            (self.input / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            owned.append(self.input / name)
        if not account.is_own:
            for path in owned:
                os.chown(path, account.uid, account.gid, follow_symlinks=False)

    def append_to_log(self, data: bytes) -> None:
        with suppress(OSError):
            make_passable(self.path)
            with open(os.open(self.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as log:
                log.write(data)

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
        make_passable(folder.parent)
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
