"""The controller's SQLite database. A write returns only once it is on disk."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from jupyter_deque.controller.store.migrations import OLDEST_FORMAT, check_version, migrate
from jupyter_deque.controller.store.sealing import Key
from jupyter_deque.model.errors import Conflict, DiskFull

T = TypeVar("T")
FILE_NAME = "deque.sqlite"
BALLAST_BYTES = 4 * 2**20
LEAST_FREE_BYTES = 2 * BALLAST_BYTES


class Database:
    def __init__(self, path: Path, keys: Path | None = None) -> None:
        """Its key is beside it, or else in the folder `keys`."""
        self._path = path
        self._ballast = path.with_name("ballast")
        self._defers = False
        self.is_synced = True
        if not path.exists():
            path.touch(0o600)
        self._db = sqlite3.connect(path, timeout=15, isolation_level=None, check_same_thread=False)
        try:
            # With exclusive locking, WAL needs no shared memory, which NFS lacks.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = check_version(self._db, str(path))
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA secure_delete = FAST")
            self.execute, self.execute_many = self._db.execute, self._db.executemany
            self.key = self._read_key(keys or path.parent) if version > OLDEST_FORMAT else Key.create(path.parent)
            migrate(self._db, version, self.key)
            self._db.executescript("BEGIN EXCLUSIVE; COMMIT;")
        except sqlite3.Error as error:
            self._db.close()
            mend = "Close the program that has it open" if "locked" in str(error) else "Check it and its disk"
            raise Conflict(f"Cannot open {path}: {error}. {mend}, then try again.") from None
        except (Conflict, OSError):
            self._db.close()
            raise
        self.id = str(self.note("store_id"))

    def _read_key(self, folder: Path) -> Key:
        beside = self._path.with_name(str(self.note("key_file")))
        return Key.read(beside if beside.exists() else folder / beside.name, str(self.note("key_proof")))

    def close(self) -> None:
        self._db.close()

    def write(self, change: Callable[[], T]) -> T:
        """Run `change` as one transaction. On a full disk, give up the ballast and try once more."""
        try:
            self._db.execute("BEGIN")
            result = change()
            self._db.execute("COMMIT")
        except BaseException as error:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
            if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise
            if not self._ballast.exists():
                raise DiskFull(f"Cannot write to {self._path}: {error}. Free some space there.") from None
            self._ballast.unlink()
            return self.write(change)
        self.is_synced &= not self._defers
        return result

    @contextmanager
    def together(self) -> Iterator[None]:
        """The writes within share one wait for the disk, at its end. Let nothing act on them before that."""
        was_deferring, self._defers = self._defers, True
        self._db.execute("PRAGMA synchronous = NORMAL")  # which differs from FULL only by the sync below
        try:
            yield
        finally:
            self._defers = was_deferring
            self._set_synchronous()
            self._sync()

    def jot(self, change: Callable[[], None]) -> None:
        """A write that nothing depends on. It reaches the disk with the next one that waits for that."""
        self._db.execute("PRAGMA synchronous = NORMAL")
        try:
            self.write(change)
        finally:
            self._set_synchronous()

    def _set_synchronous(self) -> None:
        self._db.execute(f"PRAGMA synchronous = {'NORMAL' if self._defers else 'FULL'}")

    def _sync(self) -> None:
        if not self.is_synced:
            try:
                with open(f"{self._path}-wal", "r+b", buffering=0) as log:
                    getattr(os, "fdatasync", os.fsync)(log.fileno())
            except OSError as error:
                raise DiskFull(f"Cannot write to {self._path}: {error.strerror}. Free some space there.") from None
            self.is_synced = True

    def require_space(self) -> None:
        """New work is refused before the disk is full, so that running jobs can still end."""
        if shutil.disk_usage(self._path).free < LEAST_FREE_BYTES:
            raise DiskFull(
                f"The disk that holds {self._path.parent} is full. Free some space, perhaps with `deque delete`."
            )
        if not self._ballast.exists():
            with suppress(OSError):
                self._ballast.write_bytes(bytes(BALLAST_BYTES))

    def last_id(self, table: str) -> int:
        row = self.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table]).fetchone()
        return int(row[0]) if row else 0

    def note(self, key: str) -> str | None:
        row = self.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
        return str(row[0]) if row else None

    def put_note(self, key: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", [key, value])

    def erase(self, delete: str, values: Sequence[object]) -> None:
        """A DELETE that also overwrites the rows."""
        self.execute("PRAGMA secure_delete = ON")
        try:
            self.execute(delete, values)
        finally:
            self.execute("PRAGMA secure_delete = FAST")

    def forget_history(self) -> None:
        """What was deleted would otherwise stay in the write-ahead log."""
        with suppress(sqlite3.OperationalError):  # a backup is reading
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def copy_to(self, path: Path) -> None:
        """For a thread. It copies in steps, and SQLite adds what is written between them."""
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy, pages=256, sleep=0.005)
