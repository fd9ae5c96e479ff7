"""scontrol."""

from __future__ import annotations

import os
import re
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.from_job import JobConnection, connect
from jupyter_deque.formats.files import read_text
from jupyter_deque.model.credentials import JOB_TOKEN_FILE
from jupyter_deque.model.errors import Invalid, Unreachable
from jupyter_deque.model.units import parse_duration
from jupyter_deque.payload.reporting import tell_deque
from jupyter_deque.payload.slurm import values
from jupyter_deque.slurm import finding, notation
from jupyter_deque.slurm.arguments import Arguments
from jupyter_deque.slurm.jobs import SlurmJob, folded
from jupyter_deque.slurm.nodes import SlurmNode, all_nodes
from jupyter_deque.slurm.notation import duration, moment, size
from jupyter_deque.slurm.tables import one_line

_SUPPORTED = "show hostnames|hostlist|job|node|partition, hold, release, requeue, update, write batch_script and ping"
_REQUEUE_PATIENCE_S = 10
Record = list[dict[str, object]]
"""A line for each dict. A value of None is left out."""


def _job_record(job: SlurmJob) -> Record:
    array = {} if job.index is None else {"ArrayJobId": job.array, "ArrayTaskId": job.indices}
    return [
        {"JobId": job.number, **array, "JobName": job.name},
        {"UserId": job.user},
        {"JobState": job.state, "Reason": job.reason, "Dependency": job.dependency},
        {"Requeue": int(job.may_requeue), "Restarts": job.restarts, "BatchFlag": int(job.spec["kind"] == "batch"),
         "ExitCode": job.exit_code},
        {"RunTime": duration(job.elapsed_s, in_full=True), "TimeLimit": duration(job.limit_s, in_full=True)},
        {"SubmitTime": moment(job.time("submitted_at")), "EligibleTime": moment(job.eligible)},
        {"StartTime": moment(job.start), "EndTime": moment(job.end)},
        {"Partition": job.partition},
        {"NodeList": job.node_list},
        {"BatchHost": job.nodes[0] if job.nodes else None},
        {"NumNodes": job.node_count, "NumCPUs": job.cpus, "NumTasks": job.tasks, "CPUs/Task": job.cpus_per_task},
        {"TRES": job.tres},
        {"MinMemoryNode": size(job.mebibytes) if job.mebibytes else 0},
        {"Command": job.spec["file"] or "(null)"},
        {"WorkDir": job.spec["work_dir"]},
        {"Comment": job.spec["description"] or None},
        {"StdErr": job.file("error") or None},
        {"StdIn": job.file("input") or None},
        {"StdOut": job.file("output") or None},
        {"TresPerNode": job.gres if job.gpus_per_node else None},
    ]  # fmt: skip


def _node_record(node: SlurmNode) -> Record:
    state = {"draining": "MIXED+DRAIN", "drained": "IDLE+DRAIN"}.get(node.state, node.state.upper())
    used = {"cpu": node.used_cpus, "mem": node.used_mebibytes and size(node.used_mebibytes), "gres/gpu": node.used_gpus}
    has = {"cpu": node.cpus, "mem": size(node.mebibytes), "gres/gpu": node.gpus}
    return [
        {"NodeName": node.name},
        {"CPUAlloc": node.used_cpus, "CPUTot": node.cpus},
        {"AvailableFeatures": node.features},
        {"Gres": node.gres},
        {"NodeHostName": node.name},
        {"RealMemory": node.mebibytes, "AllocMem": node.used_mebibytes},
        {"State": state},
        {"CfgTRES": ",".join(f"{name}={amount}" for name, amount in has.items() if amount)},
        {"AllocTRES": ",".join(f"{name}={amount}" for name, amount in used.items() if amount)},
        {"Reason": None if node.is_up else node.reason},
    ]


def _partition_record(queue: dict[str, Any], nodes: list[SlurmNode]) -> Record:
    limit = duration(parse_duration(queue["max_time"]), in_full=True) if queue["max_time"] else "UNLIMITED"
    return [
        {"PartitionName": queue["name"]},
        {"Default": "YES" if queue["name"] == "default" else "NO"},
        {"MaxTime": limit},
        {"Nodes": notation.host_list(node.name for node in nodes) or "(null)"},
        {"State": "UP", "TotalCPUs": sum(node.cpus for node in nodes), "TotalNodes": len(nodes)},
    ]


def _print(records: Iterable[Record], *, on_one_line: bool) -> None:
    for record in records:
        lines = (
            " ".join(f"{k}={one_line(value)}" for k, value in line.items() if value is not None) for line in record
        )
        print((" " if on_one_line else "\n   ").join(filter(None, lines)), end="\n" if on_one_line else "\n\n")


def _named_jobs(connection: Connection, text: str) -> list[SlurmJob]:
    if not (ids := finding.ids_in(text)):
        raise Invalid("Say which job, by its id.")
    found = [finding.jobs_of(connection, job_id) for job_id in ids]
    if not all(found):
        raise Invalid("Invalid job id specified")  # programs look for these words
    return [job for jobs in found for job in jobs]


def _own_hosts() -> str:
    return os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST", "")


def _show_hosts(what: str, text: str) -> None:
    text = read_text(text) if text.startswith("/") else text
    if not (hosts := values.hosts(text)):
        raise Invalid("The host list is empty. Give one, such as gpu[1-4].")
    if "hostnames".startswith(what):
        print(*hosts, sep="\n")
    else:
        print(notation.host_list(notation.in_order(hosts) if what == "hostlistsorted" else hosts))


def _show(words: list[str], *, on_one_line: bool) -> None:
    what, *names = [*words[0].split("=", 1), *words[1:]] if words else [""]
    what, text = what.lower(), " ".join(names)
    if what in ("hostname", "hostnames", "hostlist", "hostlistsorted"):
        _show_hosts(what, text if names or "list" in what else _own_hosts())
    elif what in ("job", "jobs", "jobid"):
        jobs = _named_jobs(connect(), text) if names else list(finding.newest(connect(), None))[::-1]
        _print(map(_job_record, folded(jobs)), on_one_line=on_one_line)
        if not jobs:
            print("No jobs in the system")
    elif what in ("node", "nodes"):
        nodes = {node.name: node for node in all_nodes(connect())}
        if unknown := [name for name in values.hosts(text) if name not in nodes]:
            raise Invalid(f"Node {unknown[0][:80]} not found. See them with: sinfo -N")
        _print((_node_record(nodes[name]) for name in values.hosts(text) or nodes), on_one_line=on_one_line)
    elif what in ("part", "partition", "partitions", "partitionname"):
        connection = connect()
        queues = [queue for queue in connection.request("GET", "queues") if text in ("", queue["name"])]
        if not queues:
            raise Invalid(f"Partition {text[:80]} not found. See them with: sinfo")
        every_node = all_nodes(connection)
        _print((_partition_record(queue, every_node) for queue in queues), on_one_line=on_one_line)
    else:
        raise Invalid(f'"show {what[:40]}" is not supported. Deque\'s scontrol has {_SUPPORTED}.')


def _is_own_id(text: str) -> bool:
    element = f"{os.environ.get('SLURM_ARRAY_JOB_ID')}_{os.environ.get('SLURM_ARRAY_TASK_ID')}"
    return JOB_TOKEN_FILE in os.environ and text in (os.environ.get("DEQUE_JOB_ID"), element)


def _requeue_own_job() -> None:
    """Its node takes note first, so the job can't end as succeeded even if the controller is away."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the stop may come before the answer, and callers check our code
    tell_deque(requeue=True)
    with suppress(Unreachable):
        JobConnection(_REQUEUE_PATIENCE_S).request("POST", f"jobs/{os.environ['DEQUE_JOB_ID']}/requeue")


def _write_script(words: list[str]) -> None:
    """Scripts do this to keep their own text beside their results."""
    if not 2 <= len(words) <= 3 or words[0].lower() != "batch_script" or not _is_own_id(words[1]):
        raise Invalid("Only a job can write its script, with: scontrol write batch_script $SLURM_JOB_ID [FILE|-]")
    if not (copy := Path(os.environ[JOB_TOKEN_FILE]).with_name("batch-script")).exists():
        raise Invalid("This job has a command, and no script. See it with: deque show ID")
    if (name := [*words, f"slurm-{os.environ['DEQUE_JOB_ID']}.sh"][2]) == "-":
        sys.stdout.buffer.write(copy.read_bytes())
        return
    try:
        Path(name).write_bytes(copy.read_bytes())
    except OSError as error:
        raise Invalid(f"Cannot write {name}: {error.strerror}. Name another file, or - to print it.") from None
    print(f"batch script for job {os.environ['DEQUE_JOB_ID']} written to {name}")


def _act(verb: str, text: str) -> None:
    jobs = _named_jobs(connection := connect(), text)
    if jobs[1:]:  # of an array, those to which it can apply
        jobs = [job for job in jobs if not job.has_ended and job.is_pending == (verb != "requeue")]
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # its own job may be among them
    for job in jobs:
        connection.request("POST", f"jobs/{job.number}/{verb}")


def _added_s(job: SlurmJob, text: str) -> float:
    if (seconds := values.seconds(text.lstrip("+-"))) is None:
        raise Invalid("Every job has a time limit. Give one, such as TimeLimit=8:00:00.")
    added_s = seconds if text[0] == "+" else -seconds if text[0] == "-" else seconds - job.limit_s
    if added_s < 0:
        raise Invalid(f"A time limit can only be raised, and that of job {job.id} is {duration(job.limit_s)}.")
    return added_s


def _update(words: list[str]) -> None:
    text = re.sub(r"(?i)^job(?:id)? ", "job=", " ".join(words)).replace("+=", "=+").replace("-=", "=-")
    changes = {name.lower(): value for name, _, value in (word.partition("=") for word in text.split())}
    ids = changes.pop("jobid", None) or changes.pop("job", "")
    if not ids or not changes or changes.keys() - {"timelimit", "partition"}:
        raise Invalid("That is not supported. Deque's scontrol updates a JobId's TimeLimit or Partition.")
    jobs = _named_jobs(connection := connect(), ids)
    for job in (job for job in jobs if not job.has_ended or not jobs[1:]):
        if "partition" in changes and (job.is_pending or not jobs[1:]):
            connection.request("POST", f"jobs/{job.number}/move", {"queue": changes["partition"]})
        if "timelimit" in changes and (added_s := _added_s(job, changes["timelimit"])):
            connection.request("POST", f"jobs/{job.number}/extend", {"duration": f"{added_s:.0f}s"})


def main(words: list[str]) -> None:
    given = Arguments("scontrol", "a|all d|details o|oneliner Q|quiet", words, takes_words=True)
    verb, *rest = given.words or [""]
    ids = re.sub(r"(?i)\bjob(id)?[= ]", "", " ".join(rest))
    match verb.lower():
        case "show":
            _show(rest, on_one_line="oneliner" in given)
        case "requeue" if _is_own_id(ids):
            _requeue_own_job()
        case "requeue" | "hold" | "release":
            _act(verb.lower(), ids)
        case "uhold":
            _act("hold", ids)
        case "update":
            _update(rest)
        case "write":
            _write_script(rest)
        case "ping":
            print(f"Slurmctld(primary) at {connect().request('GET', 'status')['host']} is UP")
        case _:
            raise Invalid(f'"{verb[:40]}" is not supported. Deque\'s scontrol has {_SUPPORTED}.')
