"""Puts an ended task's result, log and files in the bucket. It needs only the disk, so it works after a restart too."""

import hashlib
import io
import os
import tarfile
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import IO

from jupyter_deque.content.disk import open_plain
from jupyter_deque.content.listing import Listing, in_words, send_listing
from jupyter_deque.node.accounts import account_named, acting_as
from jupyter_deque.node.folders import make_private
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.job_folder import JobFolder, size_of
from jupyter_deque.node.reports import ReportReader
from jupyter_deque.node.task import KeptTask
from jupyter_deque.protocol import cloud
from jupyter_deque.protocol.cloud import Index, Upload
from jupyter_deque.protocol.tasks import Report, parse_task_key

SILENCE_S = 60


def put(url: str, file: IO[bytes]) -> None:
    """Raises an OSError or an HTTPException, neither of which names the address."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    request = urllib.request.Request(url, file, {"Content-Length": str(size)}, method="PUT")
    opener = urllib.request.build_opener(_WithoutType)
    opener.open(request, timeout=SILENCE_S).close()


class _WithoutType(urllib.request.BaseHandler):
    """urllib calls every body a form, and the address was signed for no type at all."""

    handler_order = 900

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        request.remove_header("Content-type")
        return request

    https_request = http_request


class _Parts:
    """A stream that goes to the bucket. A PUT must know its length, so one part at a time waits on disk."""

    def __init__(self, urls: list[str], spool: IO[bytes]) -> None:
        self._urls, self._spool, self._hash, self._sent = urls, spool, hashlib.sha256(), 0
        self._has_failed = False

    def write(self, data: bytes) -> int:
        if self._spool.tell() + len(data) > cloud.PART_BYTES and not self._has_failed:
            self._send()
        self._hash.update(data)
        return self._spool.write(data)

    def _send(self) -> None:
        self._has_failed = True  # so that closing the archive doesn't try again
        if self._sent == len(self._urls):
            raise OSError("its files are too large for the bucket")
        put(self._urls[self._sent], self._spool)
        self._spool.truncate(self._spool.seek(0))
        self._sent, self._has_failed = self._sent + 1, False

    def finish(self) -> Index:
        self._send()
        return Index(parts=self._sent, sha256=self._hash.hexdigest())


def _add(archive: tarfile.TarFile, name: str, file: IO[bytes]) -> None:
    with file:
        member = tarfile.TarInfo(name)
        member.size = file.seek(0, os.SEEK_END)
        file.seek(0)
        archive.addfile(member, file)


def _listing(upload: Upload, files: JobFiles) -> Listing:
    account = account_named(upload.account)
    if upload.stays_there and files.has_code():
        make_private(Path(files.scratch), account)
    with acting_as(account):
        found = files.settle() if upload.stays_there else files.listing(has_ended=True)
    if found.problems:
        raise OSError(f"some of its files can't be read: {in_words(found.problems)}")
    return found


def save(home: Path, store_id: str, task: KeptTask, upload: Upload) -> None:
    """Blocks. Once it returns, the machine has nothing of this task's that the bucket lacks."""
    parsed = parse_task_key(upload.key)
    assert parsed
    place, attempt, rank = parsed
    folder, files = JobFolder(home, store_id, place), JobFiles(*upload.folders)
    log = folder.task_log(attempt, rank)
    report = ReportReader(folder.reports(attempt)).update(Report(place=place))
    report = report.but(started_at=task.started_at, result=task.result, log_bytes=size_of(log))
    found = _listing(upload, files) if task.started_at else Listing({}, {}, {}, None)
    send_listing(listing := io.BytesIO(), found)
    put(upload.urls[0], io.BytesIO(Index().model_dump_json().encode()))
    with tempfile.TemporaryFile(dir=home) as spool:
        parts, account = _Parts(upload.urls[1:], spool), account_named(upload.account)
        with tarfile.open(fileobj=parts, mode="w|", bufsize=2**16) as archive:  # type: ignore[call-overload]
            _add(archive, cloud.REPORT, io.BytesIO(report.model_dump_json().encode()))
            _add(archive, cloud.LISTING, listing)
            for name, path in ((cloud.LOG, log), (cloud.REPORTS, folder.reports(attempt))):
                with suppress(FileNotFoundError):
                    _add(archive, name, open_plain(str(path)))
            for name in sorted({entry.place for entry in found.tree.values() if entry.digest}):
                with acting_as(account):
                    file = files.open(name)
                _add(archive, name, file)
        put(upload.urls[0], io.BytesIO(parts.finish().model_dump_json().encode()))
