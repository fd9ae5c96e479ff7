"""When each attempt had a folder of `--output`. A row outlasts its job, as the files that it wrote there do."""

import json
import os
from dataclasses import dataclass
from pathlib import PurePath

from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.job import JobRecord
from jupyter_deque.node.authorship import Authorship

NO_END = 1e18
MAX_OTHERS = 1000


def _key(folder: object) -> str:
    """One that starts with another lies beneath it."""
    return os.fsencode(os.path.join(os.path.normpath(str(folder)), "")).hex()


@dataclass
class OutputUses:
    database: Database

    def note(self, job: JobRecord) -> None:
        if job.attempts and job.spec.output:
            attempt = job.attempts[-1]
            row = [job.id, attempt.number, _key(job.spec.output), attempt.placed_at, attempt.ended_at or NO_END]
            self.database.execute("INSERT OR REPLACE INTO output_uses VALUES (?, ?, ?, ?, ?)", row)

    def authorship(self, job_id: int, folder: str) -> Authorship:
        select = "SELECT since, until FROM output_uses WHERE job = ? AND folder = ? ORDER BY attempt"
        if not (own := self.database.execute(select, [job_id, _key(folder)]).fetchall()):
            return Authorship([], [])
        select = """
            SELECT since, until FROM output_uses
            WHERE (folder IN (SELECT value FROM json_each(?1)) OR folder BETWEEN ?2 AND ?2 || 'g')
            AND job != ?3 AND until >= ?4 AND since <= ?5 LIMIT ?6
        """
        above = json.dumps([_key(parent) for parent in PurePath(folder).parents])
        values = [above, _key(folder), job_id, own[0][0], own[-1][1], MAX_OTHERS]
        others = self.database.execute(select, values).fetchall()
        return Authorship(own if len(others) < MAX_OTHERS else [], others)
