"""squeue."""

from __future__ import annotations

import os
import time
from functools import partial

from jupyter_deque.client.from_job import connect
from jupyter_deque.model.errors import Invalid
from jupyter_deque.slurm import finding
from jupyter_deque.slurm.arguments import Arguments
from jupyter_deque.slurm.jobs import CODES, SlurmJob, folded, states_named
from jupyter_deque.slurm.notation import duration, moment, size
from jupyter_deque.slurm.tables import Field, by_letters, by_names

_OPTIONS = """
    a|all r|array O|columns= o|format= j|jobs= l|long me n|name= w|nodelist= h|noheader p|partition= S|sort= start
    t|states= u|user=
"""
_DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_STARTS = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
_ACTIVE = {"PENDING", "RUNNING", "SUSPENDED", "COMPLETING"}


def _nodes_or_reason(job: SlurmJob) -> str:
    return job.node_list if job.reason == "None" else f"({job.reason})"


FIELDS = [
    Field("i", "JobArrayID", "JOBID", lambda job: job.id),
    Field("A", "JobID", "JOBID", lambda job: job.array if job.waiting_beside else job.number),
    Field("F", "ArrayJobID", "ARRAY_JOB_ID", lambda job: job.array),
    Field("K", "ArrayTaskID", "ARRAY_TASK_ID", lambda job: job.indices),
    Field("j", "Name", "NAME", lambda job: job.name),
    Field("u", "UserName", "USER", lambda job: job.user),
    Field("P", "Partition", "PARTITION", lambda job: job.partition),
    Field("T", "State", "STATE", lambda job: job.state),
    Field("t", "StateCompact", "ST", lambda job: CODES[job.state]),
    Field("r", "Reason", "REASON", lambda job: job.reason),
    Field("R", "ReasonList", "NODELIST(REASON)", _nodes_or_reason),
    Field("N", "NodeList", "NODELIST", lambda job: job.node_list),
    Field("B", "BatchHost", "EXEC_HOST", lambda job: [*job.nodes, "n/a"][0]),
    Field("M", "TimeUsed", "TIME", lambda job: duration(job.elapsed_s), is_cut=False),
    Field("l", "TimeLimit", "TIME_LIMIT", lambda job: duration(job.limit_s), is_cut=False),
    Field("L", "TimeLeft", "TIME_LEFT", lambda job: duration(job.limit_s - job.elapsed_s), is_cut=False),
    Field("V", "SubmitTime", "SUBMIT_TIME", lambda job: moment(job.time("submitted_at"))),
    Field("S", "StartTime", "START_TIME", lambda job: moment(job.start, "N/A")),
    Field("e", "EndTime", "END_TIME", lambda job: moment(job.end, "N/A")),
    Field("D", "NumNodes", "NODES", lambda job: job.node_count),
    Field("C", "NumCPUs", "CPUS", lambda job: job.cpus),
    Field("m", "MinMemory", "MIN_MEMORY", lambda job: size(job.mebibytes) if job.mebibytes else 0),
    Field("b", "tres-per-node", "TRES_PER_NODE", lambda job: job.gres),
    Field("E", "Dependency", "DEPENDENCY", lambda job: job.dependency),
    Field("Z", "WorkDir", "WORK_DIR", lambda job: job.spec["work_dir"] or "(null)"),
    Field("o", "Command", "COMMAND", lambda job: job.spec["file"] or "(null)"),
    Field("k", "Comment", "COMMENT", lambda job: job.spec["description"] or "(null)"),
    Field("a", "Account", "ACCOUNT", lambda job: "(null)"),
    Field("q", "QOS", "QOS", lambda job: "(null)"),
    Field("Y", "SchedNodes", "SCHEDNODES", lambda job: "(null)"),
    Field("", "NumTasks", "TASKS", lambda job: job.tasks),
    Field("", "RestartCnt", "RESTART_COUNT", lambda job: job.restarts),
    Field("", "tres-alloc", "TRES_ALLOC", lambda job: job.tres),
    Field("", "StdOut", "STDOUT", lambda job: job.file("output")),
    Field("", "StdErr", "STDERR", lambda job: job.file("error")),
]


def _sort_key(letter: str, job: SlurmJob) -> tuple[float, float, str]:
    numbers = {"i": job.array, "M": job.elapsed_s, "l": job.limit_s, "L": job.limit_s - job.elapsed_s}
    numbers |= {"t": list(CODES).index(job.state), "T": list(CODES).index(job.state), "m": job.mebibytes}
    if letter in numbers:
        return numbers[letter], job.number if letter == "i" else 0, ""
    value = by_letters(f"%{letter}", FIELDS).columns[0].field.of(job)
    return (value, 0, "") if isinstance(value, int) else (0, 0, str(value))


def main(words: list[str]) -> None:
    given, connection = Arguments("squeue", _OPTIONS, words), connect()
    form = _STARTS if "start" in given else _LONG if "long" in given else os.environ.get("SQUEUE_FORMAT", _DEFAULT)
    table = by_names(given["columns"], FIELDS) if "columns" in given else by_letters(given.get("format", form), FIELDS)
    states = states_named(given.each("states")) or ({"PENDING"} if "start" in given else _ACTIVE)
    if "jobs" in given:
        jobs = finding.jobs_of_all(connection, ids := finding.ids_in(given.joined("jobs")))
        if not jobs and len(ids) <= 1:
            raise Invalid("Invalid job id specified")  # programs look for these words
    else:
        jobs = list(finding.newest(connection, finding.ACTIVE if states <= _ACTIVE else None))[::-1]
    jobs = [job for job in filter(finding.filter_of(given, connection), jobs) if job.state in states]
    jobs = jobs if "array" in given else folded(jobs)
    for key in reversed(given.each("sort") or ["P", "t"]):
        jobs.sort(key=partial(_sort_key, key.lstrip("+-")), reverse=key.startswith("-"))
    if "long" in given and "noheader" not in given:
        print(time.ctime())
    table.show(jobs, with_header="noheader" not in given)
