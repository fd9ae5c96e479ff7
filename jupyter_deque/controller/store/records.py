"""What jobs found where they ran. It is kept apart from their rows, and each list of packages once."""

import hashlib
from dataclasses import dataclass

from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.provenance import Seen, Software


@dataclass
class Records:
    database: Database

    def get(self, job_id: int) -> tuple[Seen, Software | None]:
        select = "SELECT records.body, software.body FROM records LEFT JOIN software ON key = software WHERE job = ?"
        seen, software = self.database.execute(select, [job_id]).fetchone() or ("{}", None)
        return Seen.model_validate_json(seen), Software.model_validate_json(software) if software else None

    def put(self, job_id: int, seen: Seen, software: Software | None) -> None:
        self.delete(job_id)
        key = None
        if software:
            key = hashlib.sha256((body := software.model_dump_json()).encode()).hexdigest()
            self.database.execute("INSERT OR IGNORE INTO software VALUES (?, ?)", [key, body])
        row = [job_id, key, seen.model_dump_json(exclude_defaults=True)]
        self.database.execute("INSERT INTO records VALUES (?, ?, ?)", row)

    def delete(self, job_id: int) -> None:
        if row := self.database.execute("SELECT software FROM records WHERE job = ?", [job_id]).fetchone():
            self.database.execute("DELETE FROM records WHERE job = ?", [job_id])
            unused = "NOT EXISTS (SELECT 1 FROM records WHERE software = ?1)"
            self.database.execute(f"DELETE FROM software WHERE key = ?1 AND {unused}", row)
