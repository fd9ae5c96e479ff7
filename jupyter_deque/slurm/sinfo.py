"""sinfo. Each queue is a partition, and has every node."""

from __future__ import annotations

import os
import time
from typing import Any, NamedTuple

from jupyter_deque.client.from_job import connect
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.units import parse_duration
from jupyter_deque.payload.slurm.values import hosts
from jupyter_deque.slurm.arguments import Arguments
from jupyter_deque.slurm.nodes import SlurmNode, all_nodes
from jupyter_deque.slurm.notation import duration, host_list
from jupyter_deque.slurm.tables import Field, by_letters, by_names

_OPTIONS = """
    a|all O|columns= e|exact o|format= R|list-reasons l|long N|node n|nodes= h|noheader p|partition= s|summarize
    t|states=
"""
_DEFAULT = "%9P %.5a %.10l %.6D %.6t %N"
_BY_NODE = "%#N  %.6D %.9P %6t"
_SUMMARY = "%9P %.5a %.10l %.16F %N"
_LONG = "%9P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
_LONG_BY_NODE = "%#N  %.6D %.9P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
_REASONS = "%20E %9u %19H %N"
_CODES = {"idle": "idle", "mixed": "mix", "allocated": "alloc", "down": "down", "draining": "drng", "drained": "drain"}


class _Row(NamedTuple):
    queue: dict[str, Any]
    nodes: list[SlurmNode]
    """They differ only in the fields that are sums."""


def _node_counts(row: _Row) -> list[int]:
    """Allocated, idle, other and all."""
    up = [node.state for node in row.nodes if node.is_up]
    return [len(up) - up.count("idle"), up.count("idle"), len(row.nodes) - len(up), len(row.nodes)]


def _cpu_counts(row: _Row) -> str:
    used, total = sum(node.used_cpus for node in row.nodes), sum(node.cpus for node in row.nodes)
    idle = sum(node.cpus - node.used_cpus for node in row.nodes if node.is_up)
    return f"{used}/{idle}/{total - used - idle}/{total}"


def _limit(row: _Row) -> str:
    return duration(parse_duration(row.queue["max_time"])) if row.queue["max_time"] else "infinite"


_SUMS = [
    Field("D", "Nodes", "NODES", lambda row: len(row.nodes)),
    Field("N", "NodeList", "NODELIST", lambda row: host_list(node.name for node in row.nodes)),
    Field("F", "NodeAIOT", "NODES(A/I/O/T)", lambda row: "/".join(map(str, _node_counts(row)))),
    Field("A", "NodeAI", "NODES(A/I)", lambda row: "/".join(map(str, _node_counts(row)[:2]))),
    Field("C", "CPUsState", "CPUS(A/I/O/T)", _cpu_counts),
]
FIELDS = [
    *_SUMS,
    Field(
        "P", "Partition", "PARTITION", lambda row: row.queue["name"] + ("*" if row.queue["name"] == "default" else "")
    ),
    Field("R", "PartitionName", "PARTITION", lambda row: row.queue["name"]),
    Field("a", "Available", "AVAIL", lambda row: "up"),
    Field("l", "Time", "TIMELIMIT", _limit),
    Field("t", "StateCompact", "STATE", lambda row: _CODES[row.nodes[0].state]),
    Field("T", "StateLong", "STATE", lambda row: row.nodes[0].state),
    Field("E", "Reason", "REASON", lambda row: row.nodes[0].reason),
    Field("n", "NodeHost", "HOSTNAMES", lambda row: row.nodes[0].name),
    Field("c", "CPUs", "CPUS", lambda row: row.nodes[0].cpus),
    Field("m", "Memory", "MEMORY", lambda row: row.nodes[0].mebibytes),
    Field("f", "Features", "AVAIL_FEATURES", lambda row: row.nodes[0].features),
    Field("G", "Gres", "GRES", lambda row: row.nodes[0].gres),
    Field("", "GresUsed", "GRES_USED", lambda row: f"gpu:{row.nodes[0].used_gpus}"),
    Field("", "AllocMem", "ALLOCMEM", lambda row: row.nodes[0].used_mebibytes),
    # Deque has no such settings or facts. They keep the columns of --long and --list-reasons in their places.
    Field("s", "Size", "JOB_SIZE", lambda row: "1-infinite"),
    Field("r", "Root", "ROOT", lambda row: "no"),
    Field("h", "OverSubscribe", "OVERSUBSCRIBE", lambda row: "NO"),
    Field("g", "Groups", "GROUPS", lambda row: "n/a"),
    Field("z", "SocketCoreThread", "S:C:T", lambda row: "n/a"),
    Field("d", "Disk", "TMP_DISK", lambda row: 0),
    Field("w", "Weight", "WEIGHT", lambda row: 1),
    Field("u", "User", "USER", lambda row: "Unknown"),
    Field("H", "TimeStamp", "TIMESTAMP", lambda row: "Unknown"),
]


def _chosen(nodes: list[SlurmNode], given: Arguments) -> list[SlurmNode]:
    if "nodes" in given:
        names = set(hosts(given.joined("nodes")))
        nodes = [node for node in nodes if node.name in names]
    if "list-reasons" in given:
        nodes = [node for node in nodes if not node.is_up]
    words = {word.lower() for word in given.each("states")}
    if unknown := words - {*_CODES, *_CODES.values()}:
        raise Invalid(f"The state {min(unknown)[:40]} is not supported. These are: {', '.join(_CODES)}")
    words |= {"draining"} if "drain" in words else set()
    return [node for node in nodes if not words or words & {node.state, _CODES[node.state]}]


def _form(given: Arguments) -> str:
    if "summarize" in given:
        return _SUMMARY
    if "list-reasons" in given:
        return _REASONS
    if "node" in given:
        return _LONG_BY_NODE if "long" in given else _BY_NODE
    return _LONG if "long" in given else os.environ.get("SINFO_FORMAT", _DEFAULT)


def main(words: list[str]) -> None:
    given, connection = Arguments("sinfo", _OPTIONS, words), connect()
    form = given.get("format", _form(given))
    table = by_names(given["columns"], FIELDS) if "columns" in given else by_letters(form, FIELDS)
    queues, nodes = connection.request("GET", "queues"), _chosen(all_nodes(connection), given)
    queues = [queue for queue in queues if "partition" not in given or queue["name"] in given.each("partition")]
    pairs = [(queue, node) for queue in queues for node in nodes]
    fields, rows = [column.field for column in table.columns if column.field not in _SUMS], dict[object, _Row]()
    for queue, node in sorted(pairs, key=lambda pair: nodes.index(pair[1])) if "node" in given else pairs:
        key = "node" in given and node.name, *(field.of(_Row(queue, [node])) for field in fields)
        if node not in (row := rows.setdefault(key, _Row(queue, []))).nodes:
            row.nodes.append(node)
    if "long" in given and "noheader" not in given:
        print(time.ctime())
    table.show(rows.values(), with_header="noheader" not in given)
