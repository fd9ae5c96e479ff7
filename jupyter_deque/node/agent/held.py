"""The folders of ended tasks. An agent deletes one only when the controller says that it has all, or wants nothing."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from jupyter_deque.node.folders import remove_tree
from jupyter_deque.node.job_folder import JobFolder, size_of
from jupyter_deque.node.machine import Machine
from jupyter_deque.node.reports import ReportReader
from jupyter_deque.node.task import KeptTask, ended
from jupyter_deque.protocol.tasks import HELD, Order, Place, Report, held_place, parse_task_key, task_key
from jupyter_deque.transport.background import in_thread, spawn

REPORT = "report.json"


class HeldFolders:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._orders: Mapping[str, Order] = {}
        self._unordered: set[str] = set()
        self._reports: dict[str, Report] = {}
        for path in machine.home.glob(f"jobs/{machine.store_id}/*{HELD}*"):
            if task := parse_task_key(f"jobs-{path.name.replace(HELD, '-')}"):
                self._reports[task_key(*task)] = self._saved_report(*task)
        machine.before_removal = self._set_aside

    def set_orders(self, orders: Mapping[str, Order]) -> None:
        self._orders = orders
        self._unordered = {key for key in self.machine.tasks() if key not in orders and parse_task_key(key)}

    def all(self) -> dict[str, Report | None]:
        return dict[str, Report | None].fromkeys(self._unordered) | self._reports

    def _folder(self, place: Place, attempt: int, rank: int) -> JobFolder:
        return self.machine.writer.folder(held_place(place, attempt, rank))

    def _saved_report(self, place: Place, attempt: int, rank: int) -> Report:
        folder = self._folder(place, attempt, rank)
        with suppress(OSError, ValueError):
            return Report.model_validate_json((folder.path / REPORT).read_bytes())
        result = ended("lost", "its node could not note how it ended")
        size = size_of(folder.task_log(attempt, rank))
        return Report(place=place, started_at=result.ended_at, log_bytes=size, result=result)

    def _set_aside(self, key: str, task: KeptTask) -> None:
        """Under a name of its own, so that the job's next attempt starts afresh here."""
        self._unordered.discard(key)
        if not (parsed := parse_task_key(key)):
            return
        place, attempt, rank = parsed
        folder, held = self.machine.writer.folder(place), self._folder(*parsed)
        if not folder.path.exists() or any(order.place == place for order in self._orders.values()):
            return
        report = ReportReader(folder.reports(attempt)).update(Report(place=place))
        log_bytes = size_of(folder.task_log(attempt, rank))
        report = report.but(started_at=task.started_at, result=task.result, log_bytes=log_bytes)
        with suppress(OSError):
            (folder.path / REPORT).write_text(report.model_dump_json())
        with suppress(OSError):
            if held.path.exists():  # from a run that the controller has lost with a restored backup
                held.path.rename(f"{held.path}.{os.urandom(4).hex()}")
            folder.path.rename(held.path)
            self._reports[key] = report

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self._reports.pop(key, None) and (task := parse_task_key(key)):
                spawn(in_thread(partial(_remove, self._folder(*task).path)))


def _remove(folder: Path) -> None:
    """Renamed first, so that what a crash leaves of it is not taken for a held folder."""
    with suppress(OSError):
        folder = folder.rename(folder.with_name(f"dropped-{os.urandom(4).hex()}"))
    remove_tree(folder)
