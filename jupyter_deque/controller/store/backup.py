"""A backup is one tar stream: the database at one moment, the settings, snapshots, and jobs' logs and outputs."""

import io
import os
import shutil
import tarfile
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, NamedTuple

from jupyter_deque.content.disk import open_plain, why
from jupyter_deque.content.listing import in_words
from jupyter_deque.content.scan import scan
from jupyter_deque.content.tree import Problems
from jupyter_deque.controller.pacing import batches
from jupyter_deque.controller.settings import CLOUD_SECRET, OWN_CERTIFICATE
from jupyter_deque.controller.store.database import FILE_NAME as DATABASE
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.job_folders import place_of
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.schedules import ScheduleTable
from jupyter_deque.controller.store.withdrawals import former_database, withdraw_access
from jupyter_deque.model.errors import Conflict, Invalid
from jupyter_deque.model.job import JobRecord
from jupyter_deque.node.accounts import as_owner_of, find_account, least_account
from jupyter_deque.node.configuration import FLAGS_FILE
from jupyter_deque.node.folders import give, make_passable, remove_tree
from jupyter_deque.node.home import Home
from jupyter_deque.node.strays import note_lost, stop_strays
from jupyter_deque.protocol.tasks import parse_task_key, task_key

END = "end-of-backup"
SKIPPED_IDS = 100_000
"""Jobs that were submitted after the backup may still be on nodes, so their ids are not used again."""
_SETTINGS = ("deque_config.py", "deque_config.json", FLAGS_FILE)


class _Padded(io.RawIOBase):
    """A running job may shorten a file after its size has gone into the stream."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def write_backup(database: Database, home: Path, stream: IO[bytes], *, outputs: bool, key: bool) -> None:
    """The last member says whether it holds the key, and its comment names what could not be read."""
    missing = Problems()
    with tempfile.TemporaryDirectory(dir=home) as folder, tarfile.open(fileobj=stream, mode="w|") as tar:
        database.copy_to(Path(folder, DATABASE))
        tar.add(Path(folder, DATABASE), DATABASE)
        if key:
            _add_text(tar, tarfile.TarInfo(database.key.name), database.key.content)
            with suppress(FileNotFoundError):
                _add_text(tar, tarfile.TarInfo(CLOUD_SECRET), (home / CLOUD_SECRET).read_bytes())
        logs = [*home.glob("jobs/*/*/log*"), *home.glob("jobs/*/*/written-*")]
        for path in [*(home / name for name in _SETTINGS), home / OWN_CERTIFICATE, *logs]:
            _add(tar, home, path, missing)
        for own in [*home.glob("content/*"), *(home.glob("jobs/*/*/output") if outputs else ())]:
            with suppress(FileNotFoundError), as_owner_of(own):
                _add_folder(tar, home, own, missing)
        end = tarfile.TarInfo(END)
        end.pax_headers = {"comment": in_words(missing)} if missing else {}
        said = f"{database.key.name} is the key, and this backup {'holds it' if key else 'does not hold it'}.\n"
        _add_text(tar, end, said.encode())


def _add_text(tar: tarfile.TarFile, member: tarfile.TarInfo, text: bytes) -> None:
    member.size, member.mode = len(text), 0o600
    tar.addfile(member, io.BytesIO(text))


def _add_folder(tar: tarfile.TarFile, home: Path, folder: Path, missing: Problems) -> None:
    unread = Problems()
    for name in ["", *sorted(scan(str(folder), unread))]:
        _add(tar, home, folder / name, missing)
    missing |= {str((folder / name).relative_to(home)): reason for name, reason in unread.items()}


def _add(tar: tarfile.TarFile, home: Path, path: Path, missing: Problems) -> None:
    name = str(path.relative_to(home))
    try:
        tar.inodes.clear()  # type: ignore[attr-defined]  # or a hard link would be stored as one
        member = tar.gettarinfo(path, name)
        file = open_plain(str(path)) if member and member.isreg() else None
    except FileNotFoundError:
        return
    except OSError as error:
        missing[name] = why(error)
        return
    if file:
        with file:
            tar.addfile(member, _Padded(file))
    elif member and (member.isdir() or member.issym()):
        tar.addfile(member)


class Restored(NamedTuple):
    """Numbers of jobs. All but the first are as of the backup."""

    stopped: int
    """They still ran on this host."""
    waiting: int
    local: int
    elsewhere: int
    schedules: int
    """Those that are not paused."""
    withdrawn: Counter[str]
    """How many things of each kind lost some access."""
    lacks_outputs: bool


def _local_tasks(job: JobRecord) -> list[str]:
    """The keys of those that run on the controller's host."""
    if not (attempt := job.attempt):
        return []
    ranks = [task.rank for task in attempt.tasks if job.bindings[task.node].can.shares_home]
    return [task_key(place_of(job.id), attempt.number, rank) for rank in ranks]


def _hold_all(database: Database, jobs: JobRepository) -> tuple[int, list[JobRecord]]:
    """Any active job whose time has come may have run since. Returns their number, and those that were running."""
    now = time.time()
    early = {ref for ref, at in jobs.active.retry_at.items() if at > now}

    def is_early(job_id: int) -> bool:
        return not early.isdisjoint(jobs.active.refs([job_id])) and jobs.get(job_id).waits_to_begin

    def held(job: JobRecord) -> JobRecord:
        is_over = bool(_local_tasks(job)) and not job.spec.retries and not job.stop
        return job.but(held=not is_over)

    entries, services = jobs.active.entries, jobs.active.services  # a replica may run twice, and does no harm
    due = [job_id for job_id, entry in entries.items() if entry.job_set not in services and not is_early(job_id)]
    for refs in batches(list(jobs.active.refs(due)), 1000):
        jobs.change(refs, held)
    database.write(lambda: jobs.table.skip_ids(SKIPPED_IDS))
    running = [jobs.get(job_id) for job_id in jobs.active.running]
    return len({*due, *jobs.active.running}), running


def _free_schedules(table: ScheduleTable) -> int:
    """None is to wait for a run that is held now. Returns how many go on."""
    schedules = table.all()

    def write() -> None:
        for schedule in schedules:
            table.put(schedule.but(restored=schedule.latest))

    table.database.write(write)
    return sum(not schedule.paused for schedule in schedules)


def _follow_former_home(home: Path, database: Database, draft: Path) -> Counter[str]:
    with former_database(home, database, draft) as former:
        withdrawn = withdraw_access(database, former)
    for name in _SETTINGS:  # which name the admins
        (draft / name).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy(home / name, draft / name)
    return withdrawn


def restore(file: str, path: Path, former_home: Path | None, *, keep_access: bool) -> Restored:
    """Fills a home that has no database."""
    Home(path, shared=False)
    if (path / DATABASE).exists():
        raise Conflict(f"{path} has a database already. Move that folder aside, or set DEQUE_HOME to an empty one.")
    make_passable(draft := path / "restoring")
    try:
        with tarfile.open(file, "r|*") as tar:
            names = [_extract(tar, member, draft.resolve()) for member in tar]
        if names[:1] + names[-1:] != [DATABASE, END]:
            raise ValueError("it is cut short, or is no backup of Deque's")
        with closing(Database(draft / DATABASE, keys=path)) as database:
            if former_home:
                withdrawn = _follow_former_home(former_home, database, draft)
            else:
                withdrawn = Counter() if keep_access else withdraw_access(database, None)
            jobs = JobRepository(database, Events(database))
            active, running = _hold_all(database, jobs)
            schedules = _free_schedules(ScheduleTable(database, jobs.origins))
        stopped = stop_strays(database.id, path)
        for key in (key for job in running for key in _local_tasks(job)):
            cause = "`deque restore` stopped it" if key in stopped else "the restored backup was made while it ran"
            note_lost(path, database.id, key, cause, was_stopped=key in stopped)
        for part in sorted(draft.iterdir(), key=lambda part: part.name == DATABASE):
            if part.name != END:
                remove_tree(path / part.name)
                part.replace(path / part.name)
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        raise Invalid(f"Cannot restore {file}: {why(error)}. Nothing was changed.") from None
    finally:
        remove_tree(draft)
    stopped_jobs = {task[0] for task in map(parse_task_key, stopped) if task}  # a build is no job
    local = sum(bool(_local_tasks(job)) for job in running)
    parts_of_jobs = {name.split("/")[-1] for name in names if name.startswith("jobs/") and name.count("/") == 3}
    lacks_outputs = bool(parts_of_jobs) and "output" not in parts_of_jobs
    waiting, elsewhere = active - len(running), len(running) - local
    return Restored(len(stopped_jobs), waiting, local, elsewhere, schedules, withdrawn, lacks_outputs)


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> str:
    path = Path(os.path.normpath(root / member.name))
    if root not in path.parents or path.parent.resolve() != path.parent or os.path.lexists(path):
        raise ValueError(f"{member.name!r} leads outside the home")
    make_passable(path.parent)
    if member.isdir():
        path.mkdir(member.mode & 0o755 | 0o700)
    elif member.issym():
        path.symlink_to(member.linkname)
    elif content := tar.extractfile(member):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode & 0o755 | 0o600), "wb") as copy:
            shutil.copyfileobj(content, copy, 2**20)
        os.chmod(path, member.mode & 0o777 | 0o400)
        os.utime(path, (member.mtime, member.mtime))
    parts = path.relative_to(root).parts
    is_a_users = parts[0] in ("snapshots", "content") or "output" in parts[3:]
    if is_a_users and os.geteuid() == 0:  # by name, since uids differ between hosts
        give(path, find_account(member.uname) or least_account())
    return member.name
