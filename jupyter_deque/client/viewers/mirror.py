"""Keeps a local copy of some of a job's output files."""

from collections.abc import Callable
from pathlib import Path

from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.client.following import Json
from jupyter_deque.model.errors import NotFound


class Mirror:
    def __init__(
        self,
        connection: Connection,
        job_id: str,
        place: Callable[[Json], Path | None],
        edit: Callable[[Path, bytes], bytes] | None,
    ) -> None:
        """`place` says where a file's copy goes, if anywhere. Without `edit`, files are taken to only grow."""
        self._connection = connection
        self._job = f"jobs/{job_id}"
        self._place = place
        self._edit = edit
        self._copied: dict[str, Json] = {}
        self._is_final = False

    def update(self) -> None:
        if self._is_final:
            return
        job = self._connection.open("GET", self._job, start=False).json()
        files = self._connection.open("GET", f"{self._job}/outputs", start=False).json() if job["attempts"] else []
        for file in files:
            is_safe = not {"", ".", ".."} & set(file["path"].split("/"))
            if is_safe and file != self._copied.get(file["path"]) and (path := self._place(file)):
                try:
                    self._copy(file, path)
                except NotFound:
                    continue
                self._copied[file["path"]] = file
        self._is_final = job["ended_at"] is not None

    def _copy(self, file: Json, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        have = path.stat().st_size if path.exists() and not self._edit else 0
        offset = have if have <= file["size_bytes"] else 0
        route = f"{self._job}/outputs/{'/'.join(map(segment, file['path'].split('/')))}?offset={offset}"
        chunks = self._connection.open("GET", route, start=False).chunks()
        if self._edit:
            (draft := path.with_name(f".{path.name}.part")).write_bytes(self._edit(path, b"".join(chunks)))
            draft.replace(path)
            return
        with path.open("ab" if offset else "wb") as copy:
            copy.writelines(chunks)
