"""The log of each node's and pool's health checks."""

from dataclasses import dataclass

from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.health import Check

KEPT_CHECKS = 100


@dataclass
class CheckLog:
    database: Database

    def add(self, subject: str, check: Check) -> None:
        self.database.execute("INSERT INTO checks (subject, body) VALUES (?, ?)", [subject, check.model_dump_json()])
        old = "SELECT number FROM checks WHERE subject = ? ORDER BY number DESC LIMIT -1 OFFSET ?"
        self.database.execute(f"DELETE FROM checks WHERE number IN ({old})", [subject, KEPT_CHECKS])

    def newest(self, subject: str, limit: int = KEPT_CHECKS) -> list[Check]:
        select = "SELECT body FROM checks WHERE subject = ? ORDER BY number DESC LIMIT ?"
        return [Check.model_validate_json(body) for (body,) in self.database.execute(select, [subject, limit])]

    def delete(self, subject: str) -> None:
        self.database.execute("DELETE FROM checks WHERE subject = ?", [subject])
