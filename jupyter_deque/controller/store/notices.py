"""The notices that have yet to be sent."""

from dataclasses import dataclass
from typing import NamedTuple

from jupyter_deque.controller.store.database import Database


class Unsent(NamedTuple):
    number: int
    recipient: str
    body: str
    tries: int
    due_at: float


@dataclass
class UnsentNotices:
    database: Database

    def add(self, server: str, recipient: str, body: str) -> None:
        self.database.execute(
            "INSERT INTO outbox (server, recipient, body) VALUES (?, ?, ?)", [server, recipient, body]
        )

    def servers(self) -> list[str]:
        return [server for (server,) in self.database.execute("SELECT DISTINCT server FROM outbox")]

    def next_for(self, server: str) -> Unsent | None:
        select = f"SELECT {', '.join(Unsent._fields)} FROM outbox WHERE server = ? ORDER BY due_at, number LIMIT 1"
        row = self.database.execute(select, [server]).fetchone()
        return Unsent(*row) if row else None

    def postpone(self, number: int, due_at: float) -> None:
        self.database.execute("UPDATE outbox SET tries = tries + 1, due_at = ? WHERE number = ?", [due_at, number])

    def delete(self, number: int) -> None:
        self.database.execute("DELETE FROM outbox WHERE number = ?", [number])
