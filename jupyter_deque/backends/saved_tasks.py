"""A task as its machine left it in a bucket. It answers the stager as that machine's file server would have."""

import hashlib
import os
import shutil
import socket
import tarfile
from pathlib import Path
from typing import IO, Any

from jupyter_deque.content.streams import read_rows
from jupyter_deque.content.transfer import send_bytes
from jupyter_deque.model.errors import NotFound
from jupyter_deque.node.file_server import FileServer
from jupyter_deque.protocol import cloud
from jupyter_deque.protocol.tasks import Report
from jupyter_deque.transport.background import in_thread, spawn


class SavedTask:
    """Its files are kept under the digests of their names, so no name in the archive leads anywhere."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(name)).hexdigest()

    def open(self, name: str) -> IO[bytes]:
        return self.path(name).open("rb")

    def unpack(self, archive: Path) -> Report:
        with tarfile.open(archive, "r|") as members:
            for member in members:
                if member.isreg() and (source := members.extractfile(member)):
                    with self.path(member.name).open("wb") as file:
                        shutil.copyfileobj(source, file)
        return Report.model_validate_json(self.path(cloud.REPORT).read_bytes())

    def open_file_server(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        spawn(in_thread(_Server(theirs, self).serve))
        return ours


class _Server(FileServer):
    def __init__(self, connection: socket.socket, task: SavedTask) -> None:
        super().__init__(connection)
        self._task = task

    def _answer(self, do: str, user: str | None = None, **fields: Any) -> None:
        """The paths and the account that a request names are the machine's, and mean nothing here."""
        if do == "follow" and os.path.basename(fields["path"]).startswith("log"):
            self.do_follow(str(self._task.path(cloud.LOG)), fields["offset"])
        elif do == "read_output" and fields["name"].startswith("reports-"):
            with self._task.open(cloud.REPORTS) as file:
                self._say(size=(size := max(file.seek(0, os.SEEK_END) - file.seek(fields["offset"]), 0)))
                send_bytes(file, self._stream, size)
        elif do in ("list_folder", "settle"):
            self._say()
            if do == "list_folder":
                list(read_rows(self._stream))
            with self._task.open(cloud.LISTING) as file:
                shutil.copyfileobj(file, self._stream)
        elif do == "read_files":
            self._send_files(self._task.open)
        else:
            raise NotFound("its machine has gone")
