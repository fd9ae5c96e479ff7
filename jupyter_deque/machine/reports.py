"""Reads the JSON lines that a task appends to `$DEQUE_REPORTS`. The task may write anything there."""

from __future__ import annotations

import json
import os
from pathlib import Path

from jupyter_deque.model.job import Progress
from jupyter_deque.wire.tasks import Report

MAX_READ_BYTES = 256 * 1024


class ReportReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def update(self, report: Report) -> Report:
        """`report` with what is new. Later lines replace earlier ones, so a long backlog is skipped."""
        try:
            size = self._path.stat().st_size
            if size == self._offset:
                return report
            start = max(min(self._offset, size), size - MAX_READ_BYTES)
            with self._path.open("rb") as file:
                data = os.pread(file.fileno(), MAX_READ_BYTES, start)
        except OSError:
            return report
        self._offset = start + data.rfind(b"\n") + 1
        for line in data.split(b"\n")[:-1]:
            try:
                entry = json.loads(line)
                if "progress" in entry:
                    report = report.but(progress=Progress.model_validate(entry["progress"]))
                if "image_id" in entry:
                    report = report.but(image_id=ascii(entry["image_id"])[:100])
                if "failure" in entry:
                    report = report.but(failure=str(entry["failure"])[:500].encode(errors="replace").decode())
            except (ValueError, TypeError, RecursionError):
                continue
        return report
