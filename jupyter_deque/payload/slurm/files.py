"""The files of `--output` and `--error`."""

from __future__ import annotations

import os

from .wire import Json


def open_output(path: str, job: Json, *, append: bool) -> int:
    """One that can't be where it was asked for, or would be lost there, goes among the job's results."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC)
    kept = (job["folder"], job["places"][0], job["places"][1], job["output"], job["tmp"])
    try:
        if job["shares_files"] or os.path.abspath(path).startswith(tuple(f"{folder}/" for folder in kept)):
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        return os.open(path, flags, 0o666)
    except OSError as error:
        name = os.path.basename(os.path.normpath(path))
        note = f"[deque] Could not write {path}: {error.strerror}. It is {name} among the job's results.\n"
        os.write(2, os.fsencode(note))
        return os.open(os.path.join(job["output"], name), flags, 0o666)
