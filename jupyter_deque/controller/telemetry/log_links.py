"""Links into the team's log search, filtered by the fields that `json_logs.py` writes."""

import re
from urllib.parse import quote

from jupyter_deque.controller.settings import LOG_PLACEHOLDER
from jupyter_deque.model.base import format_time
from jupyter_deque.model.job import JobRecord, set_ref

RECENTLY = "now-24h"
LATE_LINES_S = 86400
"""A line has the time when it reached the controller, which is after the job's end if either was cut off."""


class LogLinks:
    """Each method gives None where there is no address, or where it can't be narrowed to that subject."""

    def __init__(self, address: str) -> None:
        self._address, self._placeholders = address, set(LOG_PLACEHOLDER.findall(address))

    def of_job(self, job: JobRecord) -> str | None:
        if not self._address or not job.attempts:
            return None
        until = format_time(job.ended_at + LATE_LINES_S) if job.ended_at else "now"
        names = {"job": str(job.id), "user": job.user, "from": format_time(job.submitted_at), "to": until}
        return self._link("job", "job.id", str(job.id), names)

    def of_service(self, user: str, name: str, set_id: int) -> str | None:
        return self._link("service", "service.id", set_ref(set_id), {"service": name, "user": user})

    def of_pool(self, name: str) -> str | None:
        return self._link("pool", "pool.name", name, {"pool": name})

    def _link(self, subject: str, field: str, value: str, names: dict[str, str]) -> str | None:
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        query = f'{field}:"{escaped}"'  # KQL and Lucene read it alike
        values = {"query": query, "field": field, "value": value, "from": RECENTLY, "to": "now"} | names
        if self._placeholders & {"query", "value", subject}:
            return LOG_PLACEHOLDER.sub(lambda found: quote(values.get(found[1], ""), safe=""), self._address)
        return _discover(self._address, values) if self._address and not self._placeholders else None


def _discover(kibana: str, values: dict[str, str]) -> str:
    """Discover keeps its state after the #, as Rison."""
    since, until, query = (_rison(values[name]) for name in ("from", "to", "query"))
    base = re.sub(r"(?<!/)/app/.*|[?#].*", "", kibana).rstrip("/")  # as it may be copied from the browser
    state = f"columns:!(job.id,message),query:(language:kuery,query:{query})"
    return f"{base}/app/discover#/?_g=(time:(from:{since},to:{until}))&_a=({state})"


def _rison(text: str) -> str:
    return "'" + quote(re.sub(r"(['!])", r"!\1", text), safe="!:") + "'"
