"""sacct. A job has one row, as with Slurm's `--allocations`."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.from_job import connect
from jupyter_deque.model.errors import Invalid
from jupyter_deque.slurm import finding
from jupyter_deque.slurm.arguments import Arguments
from jupyter_deque.slurm.jobs import SlurmJob, folded
from jupyter_deque.slurm.notation import duration, moment, size
from jupyter_deque.slurm.tables import one_line

_OPTIONS = """
    X|allocations a|allusers array b|brief delimiter= E|endtime= o|format= e|helpformat j|jobs= name= N|nodelist=
    n|noheader p|parsable P|parsable2 r|partition= S|starttime= s|state= u|user=
"""
_DEFAULT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_ENDED = "succeeded,failed,cancelled,timed_out,culled"
_LONGEST_LOOK_BACK_S = 30 * 86400
"""Jobs are listed by their submission, so one that waited and ran for longer than this is found only by its id."""
_UNITS_S = {"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}

# With Slurm's widths. One below 0 is set to the left.
FIELDS: dict[str, tuple[int, Callable[[SlurmJob], object]]] = {
    "Account": (10, lambda job: ""),
    "AllocCPUS": (10, lambda job: job.cpus if job.nodes else 0),
    "AllocNodes": (10, lambda job: len(job.nodes)),
    "AllocTRES": (10, lambda job: job.tres if job.nodes else ""),
    "Cluster": (10, lambda job: "deque"),
    "Comment": (14, lambda job: job.spec["description"] or ""),
    "CPUTime": (10, lambda job: duration(job.elapsed_s * job.cpus, in_full=True)),
    "CPUTimeRAW": (10, lambda job: job.elapsed_s * job.cpus),
    "Elapsed": (10, lambda job: duration(job.elapsed_s, in_full=True)),
    "ElapsedRaw": (10, lambda job: job.elapsed_s),
    "End": (19, lambda job: moment(job.time("ended_at"))),
    "ExitCode": (8, lambda job: job.exit_code.replace(":15", ":0")),  # the signal is on its steps' rows
    "JobID": (-12, lambda job: job.id),
    "JobIDRaw": (-12, lambda job: job.number),
    "JobName": (10, lambda job: job.name),
    "MaxRSS": (10, lambda job: ""),  # these three are a step's, so Slurm too leaves them empty on a job's row
    "MaxVMSize": (10, lambda job: ""),
    "NTasks": (8, lambda job: ""),
    "NCPUS": (10, lambda job: job.cpus),
    "NNodes": (8, lambda job: job.node_count),
    "NodeList": (15, lambda job: job.node_list or "None assigned"),
    "Partition": (10, lambda job: job.partition),
    "QOS": (10, lambda job: ""),
    "Reason": (22, lambda job: job.reason if job.is_pending else "None"),
    "ReqCPUS": (8, lambda job: job.cpus),
    "ReqMem": (10, lambda job: size(job.mebibytes * job.node_count) if job.mebibytes else ""),
    "ReqTRES": (10, lambda job: job.tres),
    "Start": (19, lambda job: moment(job.time("started_at"))),
    "State": (10, lambda job: "RUNNING" if job.state == "COMPLETING" else job.state),
    "Submit": (19, lambda job: moment(job.time("submitted_at"))),
    "Timelimit": (10, lambda job: duration(job.limit_s, in_full=True)),
    "TimelimitRaw": (10, lambda job: int(job.limit_s // 60)),
    "User": (9, lambda job: job.user),
    "WorkDir": (20, lambda job: job.spec["work_dir"] or ""),
}


def _column(item: str) -> tuple[str, int]:
    """Such as `jobname%30`. The start of a name will do."""
    match = re.fullmatch(r"(\w+)(?:%(-?[1-9]\d{0,3}))?", item.strip())
    names = [name for name in FIELDS if match and name.lower().startswith(match[1].lower())]
    if not match or not names:
        raise Invalid(f'The field "{item[:40]}" is not supported. These are: {", ".join(FIELDS)}')
    return names[0], int(match[2] or FIELDS[names[0]][0])


def read_time(text: str, now: float) -> float:
    today = datetime.fromtimestamp(now).date()
    if match := re.fullmatch(r"now(?:([+-]\d{1,9})(second|minute|hour|day|week|)s?)?", text := text.lower()):
        return now + int(match[1] or 0) * _UNITS_S[match[2] or ""]
    text = {"today": "00:00", "midnight": "00:00", "noon": "12:00"}.get(text, text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(f"{today}T{text}" if text[2:3] == ":" else text).timestamp()
    raise Invalid(f'Invalid time specification "{text[:40]}". Write it like 2026-05-01, 2026-05-01T09:30 or now-2days.')


def _jobs(connection: Connection, given: Arguments) -> list[SlurmJob]:
    now = time.time()
    start = "now" if "state" in given else "midnight"
    since = 0 if "jobs" in given and "starttime" not in given else read_time(given.get("starttime", start), now)
    until = read_time(given["endtime"], now) if "endtime" in given else float("inf")
    if "jobs" in given:
        jobs = finding.jobs_of_all(connection, finding.ids_in(given.joined("jobs")))
    else:
        user = None if given.keys() & {"allusers", "user"} else finding.own_name(connection)
        found = {job.number: job for job in finding.newest(connection, finding.ACTIVE, user)}
        for job in finding.newest(connection, _ENDED, user):
            if (job.time("submitted_at") or 0) < since - _LONGEST_LOOK_BACK_S:
                break
            found[job.number] = job
        jobs = [found[number] for number in sorted(found)]
    jobs = [job for job in jobs if (job.time("submitted_at") or 0) <= until and (job.time("ended_at") or now) >= since]
    return list(filter(finding.filter_of(given, connection), jobs))


def _fitted(text: str, width: int) -> str:
    text = text if len(text) <= abs(width) else f"{text[: abs(width) - 1]}+"
    return f"{text.rjust(width) if width > 0 else text.ljust(-width)} "


def main(words: list[str]) -> None:
    given = Arguments("sacct", _OPTIONS, words)
    if "helpformat" in given:
        print(*FIELDS, sep="\n")
        return
    form = "JobID,State,ExitCode" if "brief" in given else os.environ.get("SACCT_FORMAT", _DEFAULT)
    columns, jobs = list(map(_column, given.each("format") or form.split(","))), _jobs(connect(), given)
    rows = [
        [one_line(FIELDS[name][1](job)) for name, _ in columns] for job in (jobs if "array" in given else folded(jobs))
    ]
    header = [] if "noheader" in given else [[name for name, _ in columns]]
    if given.keys() & {"parsable", "parsable2"}:
        delimiter = given.get("delimiter", "|")
        for row in header + rows:
            print(delimiter.join(row) + ("" if "parsable2" in given else delimiter))
        return
    header += [["-" * abs(width) for _, width in columns]] if header else []
    for row in header + rows:
        print("".join(_fitted(text, width) for text, (_, width) in zip(row, columns, strict=True)))
