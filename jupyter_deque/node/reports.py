"""Reads the JSON lines that a task appends to `$DEQUE_REPORTS`. The task may write anything there."""

import json
import os
import re
import time
from pathlib import Path

from jupyter_deque.model.history import LINE_START, MAX_METRICS, Row, finite, rows_in
from jupyter_deque.model.job import Peer, Progress
from jupyter_deque.model.provenance import MAX_INPUTS, Input, Software
from jupyter_deque.model.spark import ExecutorRequest
from jupyter_deque.model.text import printable
from jupyter_deque.protocol.tasks import MAX_CALLS, Report

MAX_READ_BYTES = 2**20
HEAD_BYTES = 2**18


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
                if start > self._offset:  # but for its beginning, where a program says what it is
                    report = with_lines(report, os.pread(file.fileno(), HEAD_BYTES, self._offset))
        except OSError:
            return report
        self._offset = start + data.rfind(b"\n") + 1
        return with_lines(report, data)


def with_lines(report: Report, data: bytes) -> Report:
    if rows := rows_in(data):
        report = report.but(metrics=_merged(report.metrics, rows))
    for line in (line for line in data.split(b"\n")[:-1] if not line.startswith(LINE_START)):
        try:
            entry = json.loads(line)
            if "progress" in entry:
                report = report.but(progress=Progress.model_validate(entry["progress"]))
            if "busy" in entry:
                report = report.but(busy=bool(entry["busy"]))
            if "ready" in entry:
                report = report.but(is_ready=entry["ready"] is True)
            if "active_at" in entry:
                report = report.but(
                    active_at=min(time.time() + 1, max(report.active_at or 0, float(entry["active_at"])))
                )
            if re.fullmatch(r"http://127\.0\.0\.1:\d+/[!-~]{0,500}", entry.get("url", "")):
                report = report.but(url=entry["url"])
            if "peer" in entry and re.fullmatch(
                r"[\w.:-]{0,100}", (peer := Peer.model_validate(entry["peer"])).address
            ):
                report = report.but(
                    peer=peer.but(ports=peer.ports[:32], signs_at=[one[:15] for one in peer.signs_at[-64:]])
                )
            if "failed_at" in entry:
                if report.failed_at:  # the first is the cause
                    continue
                failed_at = min(time.time() + 1, max(1.0, float(entry["failed_at"])))
                report = report.but(failed_at=failed_at, failed_with=int(entry.get("code", 1)) % 256 or 1)
            if "dashboard" in entry:
                report = report.but(
                    dashboard=ascii(entry["dashboard"])[1:41].rstrip("'") if entry["dashboard"] else None
                )
            if re.fullmatch(r"https?://[!-~]{1,500}", entry.get("tracking_url", "")):
                report = report.but(tracking_url=entry["tracking_url"])
            if "software" in entry:  # the last Python that runs the job's own code counts, or else the last of all
                software = Software.model_validate(entry["software"])
                if software.is_main or not (report.software and report.software.is_main):
                    report = report.but(software=software)
            if "inputs" in entry:
                inputs = {one.path: one for one in [*report.inputs, *map(Input.model_validate, entry["inputs"])]}
                report = report.but(inputs=list(inputs.values())[:MAX_INPUTS])
            if re.fullmatch(r"[\w.:/@-]{1,600}", entry.get("image_digest", ""), re.ASCII):
                report = report.but(image_digest=entry["image_digest"])
            if "image_id" in entry:
                report = report.but(image_id=ascii(entry["image_id"])[:100])
            for field in (field for field in ("changed_while_running", "new_source") if field in entry):
                names = [printable(str(name))[:300] for name in entry[field][:20]]
                report = report.but(**{field: [name.encode(errors="replace").decode() for name in names]})
            if re.fullmatch(r"call-[0-9a-f]{12}", entry.get("call", "")):
                report = report.but(calls=[*report.calls, entry["call"]][-MAX_CALLS:])
            if "spark_request" in entry:
                report = report.but(spark_request=ExecutorRequest.model_validate(entry["spark_request"]))
            if "spare" in entry:
                report = report.but(is_spare=entry["spare"] is True)
            if re.fullmatch(r"driver-[0-9A-Za-z_-]{1,100}", entry.get("spark_driver", "")):
                report = report.but(spark_driver=entry["spark_driver"])
            if entry.get("requeue") is True:
                report = report.but(wants_requeue=True)
            if "failure" in entry:
                report = report.but(failure=str(entry["failure"])[:500].encode(errors="replace").decode())
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            continue
    return report


def _merged(old: dict[str, float | None], rows: list[Row]) -> dict[str, float | None]:
    latest: Row = {}
    for row in rows:
        latest.update(row)
    merged = old | {name: finite(float(value)) for name, value in latest.items()}
    return merged if len(merged) <= MAX_METRICS else dict(list(merged.items())[:MAX_METRICS])
