"""Keeps a local copy of some of a job's output files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.client.following import Json
from jupyter_deque.model.errors import NotFound


@dataclass
class Mirror:
    connection: Connection
    job_id: str
    place: Callable[[Json], Path | None]
    """Where a file's copy goes, if anywhere."""
    edit: Callable[[Path, bytes], bytes] | None = None
    """Without it, files are taken to only grow."""
    _copied: dict[str, Json] = field(default_factory=dict)
    _is_final: bool = False

    def update(self) -> None:
        if self._is_final:
            return
        route = f"jobs/{self.job_id}"
        job = self.connection.open("GET", route, start=False).json()
        files = self.connection.open("GET", f"{route}/outputs", start=False).json() if job["attempts"] else []
        for file in files:
            is_safe = not {"", ".", ".."} & set(file["path"].split("/"))
            if is_safe and file != self._copied.get(file["path"]) and (path := self.place(file)):
                try:
                    self._copy(file, path)
                except NotFound:
                    continue
                self._copied[file["path"]] = file
        self._is_final = job["ended_at"] is not None

    def _copy(self, file: Json, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        have = path.stat().st_size if path.exists() and not self.edit else 0
        offset = have if have <= file["size_bytes"] else 0
        route = f"jobs/{self.job_id}/outputs/{'/'.join(map(segment, file['path'].split('/')))}?offset={offset}"
        chunks = self.connection.open("GET", route, start=False).chunks()
        if self.edit:
            (draft := path.with_name(f".{path.name}.part")).write_bytes(self.edit(path, b"".join(chunks)))
            draft.replace(path)
            return
        with path.open("ab" if offset else "wb") as copy:
            copy.writelines(chunks)
