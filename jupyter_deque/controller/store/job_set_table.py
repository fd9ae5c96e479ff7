"""The rows of job sets, and their points. `JobRepository` is the way to change them."""

import json
from functools import lru_cache

from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.flow import FlowRequest, Turn
from jupyter_deque.model.job import JobRecord, Ref
from jupyter_deque.model.job_set import JobSet, Points, SetRequest, job_at

_SEPARATOR = "\x1e"


class JobSetTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._points = lru_cache(32)(lambda set_id: self._column("points", set_id).split("\n"))

    def put(self, job_set: JobSet) -> None:
        pattern = job_set.unmade.pattern if job_set.unmade else None
        state = "serving" if job_set.service else pattern and pattern.state
        body = self._database.key.seal_variables(job_set.model_dump_json())
        row = [job_set.id, job_set.user, state, pattern and pattern.ended_at, job_set.origin_key, body]
        self._database.execute("INSERT OR REPLACE INTO job_sets VALUES (?, ?, ?, ?, ?, ?)", row)
        if not pattern:
            self._database.execute("DELETE FROM job_set_points WHERE id = ?", [job_set.id])

    def put_points(self, set_id: int, points: Points) -> None:
        """They have a table of their own, since SQLite writes a whole row anew for any change."""
        names = _SEPARATOR.join(name.replace(_SEPARATOR, " ") for name in points.names)
        self._database.execute("INSERT INTO job_set_points VALUES (?, ?, ?)", [set_id, names, "\n".join(points.values)])

    def put_request(self, set_id: int, request: SetRequest) -> None:
        body = self._database.key.seal_variables(request.model_dump_json())
        self._database.execute("INSERT INTO job_set_requests VALUES (?, ?)", [set_id, body])

    def request(self, set_id: int) -> SetRequest | None:
        """A sweep from an earlier release has none."""
        row = self._database.execute("SELECT body FROM job_set_requests WHERE id = ?", [set_id]).fetchone()
        return SetRequest.model_validate_json(self._database.key.whole(row[0])) if row else None

    def put_flow_request(self, flow_id: int, request: FlowRequest) -> None:
        """All of it is encrypted, since the file may give variables."""
        body = self._database.key.seal(request.model_dump_json())
        self._database.execute("INSERT INTO job_set_requests VALUES (?, ?)", [flow_id, body])

    def flow_request(self, flow_id: int) -> FlowRequest:
        row = self._database.execute("SELECT body FROM job_set_requests WHERE id = ?", [flow_id]).fetchone()
        return FlowRequest.model_validate_json(self._database.key.unseal(row[0]))

    def put_steps(self, flow: JobSet) -> None:
        rows = [(str(step.ref), flow.id) for step in flow.steps]
        self._database.execute_many("INSERT INTO flow_steps VALUES (?, ?)", rows)

    def turns(self, user: str, file: str) -> list[Turn]:
        """The oldest first."""
        select = "SELECT flow, in_place, refs FROM flow_turns WHERE user = ? AND file = ? ORDER BY flow"
        rows = self._database.execute(select, [user, ascii(file)])
        return [Turn(flow, bool(in_place), json.loads(refs)) for flow, in_place, refs in rows]

    def put_turn(self, user: str, file: str, turn: Turn, kept: set[int]) -> None:
        """Of the earlier ones, only those of the flows in `kept` stay."""
        over = [(user, ascii(file), other.flow) for other in self.turns(user, file) if other.flow not in kept]
        self._database.execute_many("DELETE FROM flow_turns WHERE user = ? AND file = ? AND flow = ?", over)
        row = [user, ascii(file), turn.flow, turn.in_place, json.dumps(turn.refs)]
        self._database.execute("INSERT INTO flow_turns VALUES (?, ?, ?, ?, ?)", row)

    def delete_flow(self, flow_id: int) -> None:
        """The schema's triggers do the rest."""
        self._database.execute("DELETE FROM flow_steps WHERE flow = ?", [flow_id])

    def flows_with(self, ref: Ref) -> list[int]:
        """The flow that made this job or sweep, and those that have reused it."""
        return [row[0] for row in self._database.execute("SELECT flow FROM flow_steps WHERE ref = ?", [str(ref)])]

    def latest_flows(self, limit: int) -> list[int]:
        select = "SELECT DISTINCT flow FROM flow_steps ORDER BY 1 DESC LIMIT ?"
        return [row[0] for row in self._database.execute(select, [limit])]

    def delete_if_empty(self, set_id: int) -> None:
        is_empty = "state IS NULL AND NOT EXISTS (SELECT 1 FROM jobs WHERE sweep = ?1)"
        if self._database.execute(f"DELETE FROM job_sets WHERE id = ?1 AND {is_empty}", [set_id]).rowcount:
            self._database.execute("DELETE FROM job_set_requests WHERE id = ?", [set_id])

    def _one(self, clauses: str, number: int) -> JobSet | None:
        row = self._database.execute(f"SELECT body FROM job_sets {clauses} LIMIT 1", [number]).fetchone()
        return JobSet.model_validate_json(self._database.key.whole(row[0])) if row else None

    def get(self, set_id: int) -> JobSet | None:
        return self._one("WHERE id = ?", set_id)

    def with_unmade(self, job_id: int) -> JobSet | None:
        """The set that has yet to make this job."""
        job_set = self._one("WHERE id <= ? ORDER BY id DESC", job_id)
        return job_set if job_set and job_set.unmade and job_set.unmade.has(job_id) else None

    def _ids(self, clauses: str, *values: object) -> list[int]:
        return [set_id for (set_id,) in self._database.execute(f"SELECT id FROM job_sets {clauses}", values)]

    def latest(self, limit: int) -> list[int]:
        """Without flows and services."""
        is_flow = "EXISTS (SELECT 1 FROM flow_steps WHERE flow = id)"
        is_service = "json_extract(body, '$.kind') IS 'service'"
        return self._ids(f"WHERE NOT {is_flow} AND NOT {is_service} ORDER BY id DESC LIMIT ?", limit)

    def waiting(self) -> list[int]:
        """Those whose unmade jobs have not ended, and the services that are up."""
        return self._ids("WHERE state IN ('pending', 'serving')")

    def ended_before(self, time: float, user: str | None) -> list[int]:
        """Those whose unmade jobs have."""
        return self._ids("WHERE state IS NOT NULL AND ended_at < ?1 AND coalesce(?2, user) = user", time, user)

    def names(self, set_id: int) -> list[str]:
        return self._column("names", set_id).split(_SEPARATOR)

    def _column(self, name: str, set_id: int) -> str:
        return str(self._database.execute(f"SELECT {name} FROM job_set_points WHERE id = ?", [set_id]).fetchone()[0])

    def unmade_job(self, job_set: JobSet, job_id: int) -> JobRecord:
        assert job_set.unmade
        return job_at(job_set.unmade.pattern, job_id, json.loads(self._points(job_set.id)[job_id - job_set.id]))
