"""What each ended job's folder takes of the disk."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from jupyter_deque.controller.store.database import Database


@dataclass
class JobSizes:
    database: Database

    def forget(self, job_id: int, user: str) -> None:
        """It is then due to be measured."""
        self.database.execute("INSERT OR REPLACE INTO job_sizes VALUES (?, ?, NULL)", [job_id, user])

    def set(self, sizes: Mapping[int, int]) -> None:
        self.database.execute_many("UPDATE job_sizes SET bytes = ?2 WHERE job = ?1", sizes.items())

    def unmeasured(self, limit: int) -> dict[int, str]:
        """The newest, each with its user."""
        select = "SELECT job, user FROM job_sizes WHERE bytes IS NULL ORDER BY job DESC LIMIT ?"
        return dict(self.database.execute(select, [limit]))

    def by_user(self, but: Collection[int]) -> dict[str, int]:
        others = "job NOT IN (SELECT value FROM json_each(?))"
        select = f"SELECT user, sum(bytes) FROM job_sizes WHERE bytes > 0 AND {others} GROUP BY user"
        return dict(self.database.execute(select, [json.dumps(list(but))]))

    def largest(self, user: str | None, limit: int) -> dict[int, int]:
        whose = "" if user is None else "AND user = :user"
        select = f"SELECT job, bytes FROM job_sizes WHERE bytes > 0 {whose} ORDER BY bytes DESC LIMIT :limit"
        return dict(self.database.execute(select, {"user": user, "limit": limit}))
