"""Jobs' origins, each stored once, and the receipts by which a repeated submission gets its first answer."""

import hashlib
import json
import time
from dataclasses import dataclass
from typing import NamedTuple

from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.base import Json
from jupyter_deque.model.credentials import split_credentials
from jupyter_deque.model.origin import Origin

KEPT_RECEIPTS_S = 86400
_PRIVATE = ("variables", "kernels", "job_file", "file", "requirements", "steps")


class EncodedOrigin(NamedTuple):
    key: str
    snapshot: str | None
    attachment: str | None
    fields: Json
    credentials: dict[str, str]


def encode(origin: Origin) -> EncodedOrigin:
    variables, credentials = split_credentials(origin.variables)
    fields = origin.but(variables=variables, forgotten=sorted(credentials)).model_dump()
    body = json.dumps([fields, credentials])  # only `json` carries variables that aren't UTF-8
    snapshot = origin.packed.key if origin.packed else None
    return EncodedOrigin(hashlib.sha256(body.encode()).hexdigest(), snapshot, origin.attachment, fields, credentials)


def _is_scheduled(key: str) -> str:
    """SQL. Any number of jobs may yet start from an origin that a schedule holds."""
    return f"EXISTS (SELECT 1 FROM schedule_origins WHERE origin_key = {key})"


@dataclass
class Origins:
    """The credentials among an origin's variables are stored apart, for as long as a job may start with them."""

    database: Database

    def put(self, origin: EncodedOrigin) -> None:
        key, execute = self.database.key, self.database.execute
        if not execute("SELECT 1 FROM origins WHERE key = ?", [origin.key]).fetchone():
            row = [origin.key, origin.snapshot, origin.attachment, key.seal_fields(origin.fields, _PRIVATE)]
            execute("INSERT INTO origins VALUES (?, ?, ?, ?)", row)
        if origin.credentials:
            sealed = key.seal(json.dumps(origin.credentials))
            execute("INSERT OR IGNORE INTO credentials VALUES (?, ?)", [origin.key, sealed])

    def get(self, key: str) -> Origin:
        select = "SELECT origins.body, credentials.body FROM origins LEFT JOIN credentials ON origin_key = key"
        body, sealed = self.database.execute(f"{select} WHERE key = ?", [key]).fetchone()
        origin = Origin.model_validate(json.loads(self.database.key.whole(body)))
        if not sealed:
            return origin
        return origin.but(variables=origin.variables | json.loads(self.database.key.unseal(sealed)), forgotten=[])

    def forget_credentials_if_unused(self, key: str) -> None:
        unused = "NOT EXISTS (SELECT 1 FROM {} WHERE origin_key = ?1 AND ended_at IS NULL)".format
        where = f"origin_key = ?1 AND {unused('jobs INDEXED BY active_jobs_by_origin')} AND {unused('job_sets')}"
        self.database.erase(f"DELETE FROM credentials WHERE {where} AND NOT {_is_scheduled('?1')}", [key])

    def delete_if_unused(self, key: str) -> None:
        unused = "NOT EXISTS (SELECT 1 FROM {} WHERE origin_key = ?1)".format
        self.database.execute(
            f"DELETE FROM origins WHERE key = ?1 AND {unused('jobs')} AND {unused('job_sets')} "
            f"AND NOT {_is_scheduled('?1')}",
            [key],
        )

    def uses_snapshot(self, key: str) -> bool:
        """One that was packed only in case a node needs it is of no use to a job that has ended without it.

        Nor are a cell's variables, or the copies of inputs, to one that has ended.
        """
        select = f"""
            SELECT 1 FROM origins WHERE json_extract(body, '$.code.key') = ?1 OR attachment = ?1 AND EXISTS (
                SELECT 1 FROM jobs WHERE origin_key = origins.key AND ended_at IS NULL
            ) OR json_extract(body, '$.input_copies') = ?1 AND (
                EXISTS (SELECT 1 FROM jobs WHERE origin_key = origins.key AND ended_at IS NULL)
                OR EXISTS (SELECT 1 FROM job_sets WHERE origin_key = origins.key AND ended_at IS NULL)
            ) OR snapshot = ?1 AND (
                NOT json_extract(body, '$.packed.fallback') OR {_is_scheduled("origins.key")}
                OR EXISTS (SELECT 1 FROM job_sets WHERE origin_key = origins.key AND ended_at IS NULL)
                OR EXISTS (
                    SELECT 1 FROM jobs WHERE origin_key = origins.key AND (ended_at IS NULL OR EXISTS (
                        SELECT 1 FROM json_each(jobs.body, '$.bindings') WHERE NOT json_extract(value, '$.sees')
                    ))
                )
            )
        """
        return self.database.execute(select, [key]).fetchone() is not None


class Receipt(NamedTuple):
    """What an Idempotency-Key was first used for."""

    digest: str
    jobs: list[int]


@dataclass
class Receipts:
    database: Database

    def put(self, user: str, key: str, receipt: Receipt) -> None:
        row = [user, key, receipt.digest, json.dumps(receipt.jobs), time.time()]
        self.database.execute("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", row)

    def get(self, user: str, key: str) -> Receipt | None:
        select = "SELECT digest, jobs FROM receipts WHERE user = ? AND key = ?"
        row = self.database.execute(select, [user, key]).fetchone()
        return Receipt(row[0], json.loads(row[1])) if row else None

    def prune(self) -> None:
        self.database.execute("DELETE FROM receipts WHERE time < ?", [time.time() - KEPT_RECEIPTS_S])
