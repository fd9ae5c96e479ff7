"""Schedules, with their requests, their origins and their latest runs. Each write belongs in a caller's transaction."""

import json
from dataclasses import dataclass

from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.origins import Origins, encode
from jupyter_deque.model.origin import Origin, Submission
from jupyter_deque.model.schedule import RunRecord, ScheduleRecord

KEPT_RUNS = 100


@dataclass
class ScheduleTable:
    database: Database
    origins: Origins

    def all(self) -> list[ScheduleRecord]:
        rows = self.database.execute("SELECT body FROM schedules")
        return [ScheduleRecord.model_validate_json(self.database.key.unseal(body)) for (body,) in rows]

    def next_id(self) -> int:
        return self.database.last_id("schedules") + 1

    def put(self, schedule: ScheduleRecord) -> None:
        body = self.database.key.seal(schedule.model_dump_json())
        self.database.execute("INSERT OR REPLACE INTO schedules VALUES (?, ?)", [schedule.id, body])

    def put_request(self, schedule_id: int, submission: Submission) -> None:
        """Each step of a flow has an origin of its own. The whole has the step ''."""
        assert submission.origin
        before, execute = self._origin_keys(schedule_id), self.database.execute
        self._delete_request(schedule_id)
        sealed = self.database.key.seal(json.dumps(submission.spec()))
        execute("INSERT INTO schedule_requests VALUES (?, ?)", [schedule_id, sealed])
        for step, origin in {"": submission.origin.but(steps={}), **submission.origin.steps}.items():
            self.origins.put(encoded := encode(origin))
            execute("INSERT INTO schedule_origins VALUES (?, ?, ?)", [schedule_id, step, encoded.key])
        self._release(before)

    def spec(self, schedule_id: int) -> dict[str, object]:
        (sealed,) = self.database.execute("SELECT body FROM schedule_requests WHERE id = ?", [schedule_id]).fetchone()
        return dict(json.loads(self.database.key.unseal(sealed)))

    def request(self, schedule_id: int) -> Submission:
        origins: dict[str, Origin] = {step: self.origins.get(k) for step, k in self._origin_keys(schedule_id).items()}
        return Submission.parse(self.spec(schedule_id)).but(origin=origins.pop("").but(steps=origins))

    def folder(self, schedule_id: int) -> str:
        return self.origins.get(self._origin_keys(schedule_id)[""]).folder

    def _origin_keys(self, schedule_id: int) -> dict[str, str]:
        select = "SELECT step, origin_key FROM schedule_origins WHERE schedule = ?"
        return dict(self.database.execute(select, [schedule_id]))

    def _delete_request(self, schedule_id: int) -> None:
        self.database.erase("DELETE FROM schedule_requests WHERE id = ?", [schedule_id])
        self.database.execute("DELETE FROM schedule_origins WHERE schedule = ?", [schedule_id])

    def _release(self, origin_keys: dict[str, str]) -> None:
        for key in origin_keys.values():
            self.origins.forget_credentials_if_unused(key)
            self.origins.delete_if_unused(key)

    def delete(self, schedule_id: int) -> None:
        before = self._origin_keys(schedule_id)
        self._delete_request(schedule_id)
        self.database.execute("DELETE FROM schedules WHERE id = ?", [schedule_id])
        self.database.execute("DELETE FROM schedule_runs WHERE schedule = ?", [schedule_id])
        self._release(before)

    def put_run(self, schedule_id: int, run: RunRecord) -> None:
        """It replaces an earlier try for the same instant."""
        execute = self.database.execute
        row = [schedule_id, run.due_at, run.model_dump_json()]
        execute("INSERT OR REPLACE INTO schedule_runs (schedule, due_at, body) VALUES (?, ?, ?)", row)
        old = f"SELECT number FROM schedule_runs WHERE schedule = ? ORDER BY number DESC LIMIT -1 OFFSET {KEPT_RUNS}"
        execute(f"DELETE FROM schedule_runs WHERE number IN ({old})", [schedule_id])

    def runs(self, schedule_id: int, limit: int = KEPT_RUNS) -> list[RunRecord]:
        select = "SELECT body FROM schedule_runs WHERE schedule = ? ORDER BY number DESC LIMIT ?"
        return [RunRecord.model_validate_json(body) for (body,) in self.database.execute(select, [schedule_id, limit])]

    def last_due_at(self, schedule_id: int) -> float:
        select = "SELECT coalesce(max(due_at), 0) FROM schedule_runs WHERE schedule = ?"
        return float(self.database.execute(select, [schedule_id]).fetchone()[0])
