"""`deque node` and `deque gpus`."""

import argparse
import sys
from functools import partial

from jupyter_deque.cli.health import print_health, show_with_health
from jupyter_deque.cli.hosts import add_host_flags, add_node_flags, settings_of
from jupyter_deque.cli.named import add_name, saved
from jupyter_deque.cli.output import Columns, Json, answering, moment, note, print_fields, size, tabulating
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.cli.tokens import read_secret
from jupyter_deque.client.connection import Connection, query, segment
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.text import count, printable
from jupyter_deque.model.units import rough_duration

_GPU_STATES = {"outside": "used from outside", "lost": "not answering"}


def _gpus(node: Json) -> str:
    models = {gpu["model"] or ("pretend" if gpu["pretend"] else "") for gpu in node["gpus"]}
    return f"{len(node['gpus'])} {', '.join(sorted(models))}".strip()


def _pairs(pairs: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" if value else key for key, value in pairs.items())


def _list(parser: Parser) -> Run:
    columns: Columns = {
        "NAME": lambda node: node["name"],
        "POOL": lambda node: node["pool"],
        "STATE": lambda node: node["state"],
        "GPUS": _gpus,
        "CPUS": lambda node: f"{node['cpus']:g}",
        "MEMORY": lambda node: size(node["memory_bytes"]),
        "JOBS": lambda node: len(node["jobs"]),
        "HEALTH": lambda node: f"{node['status']}: {node['trouble']}" if node["trouble"] else node["status"],
    }
    return tabulating(parser, "nodes", columns, "No nodes. Add one with: deque node add USER@HOST")


def _describe(node: Json) -> None:
    print(printable(f"Node {node['name']}: {node['state']}."))
    fields = {"Pool": node["pool"], "Provider": node["provider"], "Region": node["region"], "GPUs": _gpus(node)}
    fields |= {"CPUs": f"{node['cpus']:g}", "Memory": size(node["memory_bytes"])}
    fields["Enforced"] = node["enforcement"]["summary"]
    fields |= {"Labels": _pairs(node["labels"]), "Taints": _pairs(node["taints"])}
    fields["Overridden"] = ", ".join(name for name, value in node["settings"].items() if value not in (None, "on"))
    suspended = {job["id"] for job in Connection().request("GET", "jobs?state=suspended")} if node["jobs"] else set()
    fields["Jobs"] = ", ".join(f"{job} (suspended)" if job in suspended else str(job) for job in node["jobs"])
    print_fields(fields.items())
    print_health(node)


def _set(parser: Parser) -> Run:
    parser.explain("What isn't given stays. --label and --taint add, and '' clears first.")
    add_name(parser, "nodes")
    flags = [
        *add_node_flags(parser),
        parser.add_argument("--gpu-model", metavar="MODEL", help="what its GPUs are called"),
        parser.add_argument("--gpu-memory", metavar="SIZE", help="of each of its GPUs"),
        parser.add_argument("--fence", choices=["on", "off"], help="off: its jobs can open each other's GPUs"),
    ]
    parser.add_argument("--reset", action="store_true", help="first go back to what the node says of itself")
    parser.add_json()

    def run(args: argparse.Namespace) -> None:
        connection, path = Connection(), f"nodes/{segment(args.name)}"
        node, changes = connection.request("GET", path), settings_of(flags, args)
        if not changes and not args.reset:
            raise Invalid("There is nothing to change. See: deque node set --help")
        if args.pool and args.pool not in [pool["name"] for pool in connection.request("GET", "pools")]:
            note(f"Pool {args.pool} is new.")
        for name in changes.keys() & {"labels", "taints"}:
            changes[name] = ({} if args.reset or "" in getattr(args, name) else node[name]) | changes[name]
        changes = {name: None if value == "" else value for name, value in changes.items()}
        if changes.keys() & {"labels", "taints"}:  # those replace what was read
            path += query(revision=node["revision"])
        cleared = dict.fromkeys(node["settings"]) if args.reset else {}
        saved("Node", connection.request("PUT", path, cleared | changes), args.json)

    return run


def _draining(parser: Parser, verb: str) -> Run:
    add_name(parser, "nodes")

    def tell(node: Json) -> None:
        left = f" It still has {count(len(node['jobs']), 'job')}." if node["jobs"] and verb == "drain" else ""
        note(f"Node {node['name']} is {node['state']}.{left}")

    return answering(parser, lambda args: Connection().request("POST", f"nodes/{segment(args.name)}/{verb}"), tell)


def _remove(parser: Parser) -> Run:
    add_name(parser, "nodes")
    parser.add_argument("--force", action="store_true", help="even while it runs jobs, which are then lost")

    def run(args: argparse.Namespace) -> None:
        Connection().request("DELETE", f"nodes/{segment(args.name)}{query(force=int(args.force))}")
        note(f"Node {args.name} is removed.")

    return run


def _add(parser: Parser) -> Run:
    parser.explain("On a node that exists, it upgrades the agent. Its jobs go on.")
    parser.add_argument("target", metavar="USER@HOST", help="root, or an account that can use sudo")
    parser.add_argument("-p", "--port", type=int, help="of its SSH server")
    parser.add_argument("-i", "--key", metavar="FILE", help="default: your SSH agent, and your usual keys")
    parser.add_argument("--password", action="store_true", help="ask for one, or read it from stdin; it is not stored")
    parser.add_argument("--host-key", metavar="SHA256:…", help="the fingerprint of a host that isn't in known_hosts")
    parser.add_argument("--python", metavar="PATH", help="the Python 3.11 or later to use there")
    parser.add_argument("--prefix", metavar="DIR", help="where to install (default: /opt/deque)")
    parser.add_argument("--url", help="the controller's address as the node sees it")
    flags = add_host_flags(parser)
    return answering(parser, lambda args: _install(args, settings_of(flags, args)), _note_joined)


def _install(args: argparse.Namespace, settings: Json) -> Json:
    """At a terminal, it asks for a password or for trust in the host's key when that turns out to be needed."""
    from jupyter_deque.client.ssh import NewNode, add_node

    prompt = f"{args.target}'s password: "
    given = {name: getattr(args, name) for name in ("target", "port", "key", "host_key", "python", "prefix", "url")}
    new = NewNode(**given, password=read_secret(prompt) if args.password else None, settings=settings)
    while True:
        try:
            return add_node(Connection(), new, note)
        except DequeError as error:
            if sys.stdin.isatty() and error.details.get("needs_password") and not new.password:
                new.password = read_secret(prompt)
                if new.password:
                    continue
            elif sys.stdin.isatty() and (key := error.details.get("host_key")):
                note(f"This host's key is not in known_hosts. Its fingerprint is {key}.")
                if input("Is that the host's own? Type yes: ").strip().lower() == "yes":
                    new.host_key = str(key)
                    continue
            raise


def _note_joined(node: Json) -> None:
    note(f"Node {node['name']} has joined, with {count(len(node['gpus']), 'GPU')}.")


def node_command(parser: Parser) -> Run:
    parser.examples(
        "deque node add admin@gpu2 --pool a100", "deque node set gpu2 --label disk=ssd", "deque node drain gpu2"
    )
    return parser.add_actions(
        list=("list the nodes", _list),
        show=("show a node, its health and its use", lambda p: show_with_health(p, "nodes", _describe)),
        add=("install and start an agent over SSH", _add),
        set=("change a node, or override what was detected", _set),
        drain=("start no more jobs on a node", partial(_draining, verb="drain")),
        resume=("start jobs on it again", partial(_draining, verb="resume")),
        remove=("remove a node", _remove),
    )


def _figure(gpu: Json, text: str) -> str | None:
    return None if gpu["pretend"] else text


def _intruders(gpu: Json) -> str:
    users = sorted({process["user"] for process in gpu["outside_processes"] if process["user"]})
    return f", and used by {', '.join(users)}" if users and gpu["state"] == "busy" else ""


def _loan(lender: Json) -> str:
    who = f"{lender['user']} (job {lender['job']})"
    if lender["way_back_s"] is None:
        return f"{who}, once the earlier owner is idle"
    return f"{who}, back within {rough_duration(lender['way_back_s'])}"


def _until(gpu: Json) -> str | None:
    return moment(gpu["lenders"][0]["until"] if gpu["state"] == "lent" else gpu["until"])


def gpus_command(parser: Parser) -> Run:
    parser.examples("deque gpus", "watch deque gpus")
    columns: Columns = {
        "NODE": lambda gpu: gpu["node"],
        "GPU": lambda gpu: gpu["index"],
        "MODEL": lambda gpu: "pretend" if gpu["pretend"] else gpu["model"] or "unknown",
        "MEMORY": lambda gpu: _figure(gpu, f"{size(gpu['memory_used_bytes'])} / {size(gpu['memory_bytes'])}"),
        "BUSY": lambda gpu: _figure(gpu, "unknown" if (busy := gpu["utilization_percent"]) is None else f"{busy}%"),
        "STATE": lambda gpu: _GPU_STATES.get(gpu["state"], str(gpu["state"])) + _intruders(gpu),
        "JOB": lambda gpu: gpu["job"],
        "USER": lambda gpu: gpu["user"],
        "UNTIL": _until,
        "LENT BY": lambda gpu: "; ".join(map(_loan, gpu["lenders"])) or None,
    }
    return tabulating(parser, "gpus", columns, "No node has a GPU. `deque doctor` may say why.")
