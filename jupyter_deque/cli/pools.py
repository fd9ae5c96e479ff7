"""`deque pool`."""

import argparse
import shlex
import sys
from collections.abc import Iterator
from functools import partial

from jupyter_deque.cli.health import print_health, show_with_health
from jupyter_deque.cli.named import add_name, saved
from jupyter_deque.cli.output import Columns, Json, mount_in_words, note, print_fields, tabulating
from jupyter_deque.cli.parser import Parser, Run, given
from jupyter_deque.client.connection import Connection, query, segment
from jupyter_deque.client.options import names, variables
from jupyter_deque.model.errors import Conflict, Invalid
from jupyter_deque.model.text import count, listing


def _per_gpu(pool: Json) -> str | None:
    cpus = pool["cpus_per_gpu"] and f"{pool['cpus_per_gpu']:g} CPUs"
    return ", ".join(filter(None, [cpus, pool["memory_per_gpu"]])) or None


def _kind(pool: Json) -> str:
    if pool["cloud"]:
        return "cloud"
    return "Kubernetes" if pool["kubernetes"] else "Slurm" if pool["slurm"] else "machines"


def _list(parser: Parser) -> Run:
    columns: Columns = {
        "NAME": lambda pool: pool["name"],
        "KIND": _kind,
        "NODES": lambda pool: len(pool["nodes"]),
        "HEALTH": lambda pool: pool["status"],
        "PROVIDER": lambda pool: pool["provider"],
        "REGION": lambda pool: pool["region"],
        "VARIABLES": lambda pool: ", ".join(pool["variables"]) or None,
        "PER GPU": _per_gpu,
        "MOUNTS": lambda pool: ", ".join(map(mount_in_words, pool["bind_mounts"])) or None,
    }
    return tabulating(parser, "pools", columns, "No pools.")


def _describe(pool: Json) -> None:
    print(f"Pool {pool['name']}")
    print_fields(_fields(pool))
    print_health(pool)


def _shape(shape: Json) -> str:
    return f"{count(shape['gpus'], 'GPU')}, {count(shape['cpus'], 'CPU')}, {shape['memory']}"


def _fields(pool: Json) -> Iterator[tuple[str, object]]:
    yield from (("Nodes", listing(pool["nodes"], 20)), ("Provider", pool["provider"]), ("Region", pool["region"]))
    yield from (("Variables", ", ".join(pool["variables"])), ("Per GPU", _per_gpu(pool)))
    yield from (("Mount", mount_in_words(mount)) for mount in pool["bind_mounts"])
    if cluster := pool["kubernetes"]:
        yield from ((name.title(), cluster[name]) for name in ("context", "namespace", "image", "claim"))
        yield "Scheduler", ", ".join(filter(None, (cluster["scheduler"], cluster["scheduler_name"])))
        yield from (("Runtime", cluster["runtime_class"]), ("Prometheus", cluster["prometheus_url"]))
        yield from (("Pull secrets", ", ".join(cluster["pull_secrets"])), ("GPUs are", cluster["gpu_resource"]))
        yield "Runs as", f"{cluster['run_as_user']}:{cluster['run_as_group']}"
        yield from (("Capacity", f"{count(s['nodes'], 'node')} of {_shape(s)}") for s in cluster["capacity"])
    if slurm := pool["slurm"]:
        yield from (("Only for", pool["owner"]), ("Login node", slurm["ssh"]), ("Pilot time", slurm["pilot_time"]))
        yield from (("sbatch", shlex.join(slurm["options"])), ("Python", slurm["python"]), ("Setup", slurm["setup"]))
        yield "Folder", slurm["folder"]
        yield from (("Pilot", f"{name}: {note}") for name, note in pool["machines"].items())
    yield "Grows", f"from {pool['min_nodes']} to {pool['max_nodes']} nodes" if pool["max_nodes"] else None
    yield from _cloud_fields(pool) if pool["cloud"] else (("Shape", _shape(s)) for s in pool["shapes"])
    yield from (("Adds with", pool["add_command"]), ("Removes with", pool["remove_command"]))
    yield "Log search", pool["logs_url"]


def _cloud_fields(pool: Json) -> Iterator[tuple[str, object]]:
    cloud = pool["cloud"]
    for shape in pool["shapes"]:
        name = shape["labels"]["node.kubernetes.io/instance-type"]
        card = f" ({', '.join(filter(None, (shape['gpu_model'], shape['gpu_memory'])))})" if shape["gpus"] else ""
        price = f", {cloud['prices'][name]:g} an hour" if name in cloud["prices"] else ""
        yield "Type", f"{name}: {_shape(shape).replace(',', f'{card},', 1)}{price}"
    yield from (("Project", cloud["project"]), ("Spot", "yes" if cloud["spot"] else None))
    yield from (("Image", cloud["machine_image"]), ("Disk", cloud["disk_size"]), ("Joins at", cloud["join_url"]))
    yield from (("Bucket", cloud["bucket"]), ("Subnets", ", ".join(cloud["subnets"])), ("Firewall", cloud["firewall"]))
    yield "Shared", cloud["shared_folder"]
    yield "Lifetime", cloud["max_lifetime"] if cloud["provider"] == "gcp" else None
    cap = f" of at most {cloud['max_node_hours']:g}" if cloud["max_node_hours"] else ""
    yield "Node-hours", f"{pool['node_hours']:.2f}{cap}"
    unpriced = [name for name in cloud["instance_types"] if name not in cloud["prices"]]
    without = f", without {', '.join(unpriced)}, for lack of a --price" if unpriced else ""
    yield "Cost", None if pool["cost"] is None else f"{pool['cost']:.2f}{without}"
    yield from (("Machine", f"{name}: {note}") for name, note in pool["machines"].items())


def _delete(parser: Parser) -> Run:
    add_name(parser, "pools")
    parser.add_argument("--confirm", metavar="NAME", help="a Kubernetes pool's name again; otherwise it is asked for")
    parser.add_argument("--force", action="store_true", help="even while it runs jobs, which are then lost")

    def run(args: argparse.Namespace) -> None:
        def delete(confirm: str | None) -> None:
            path = f"pools/{segment(args.name)}{query(confirm=confirm, force=int(args.force))}"
            Connection().open("DELETE", path, timeout_s=None).json()

        pool = Connection().request("GET", f"pools/{segment(args.name)}") if args.force else {}
        try:
            delete(args.confirm)
        except Conflict as error:
            if args.confirm or "confirm" not in error.details:
                raise
            note(f"To delete pool {args.name}, type its name:")
            delete(sys.stdin.readline().strip())
        note(f"Pool {args.name} is deleted.")
        if pool.get("slurm") and pool["status"] != "healthy":
            note("If its pilots could not be reached, they stay until idle. See `squeue --me` there, and scancel them.")
        if pool.get("cloud") and pool["status"] != "healthy":
            note(f"If its provider could not be reached, look there for what has the tag deque-pool={args.name}.")

    return run


def _add_cluster_flags(parser: Parser) -> list[argparse.Action]:
    """Those that go under `kubernetes`."""
    add = parser.add_argument_group("Kubernetes").add_argument
    add("--kubeconfig", metavar="FILE", help="it is stored privately, and never shown again")
    return [
        add("--in-cluster", action="store_const", const=True, help="use the controller's own pod's account"),
        add("--context", help="of the kubeconfig (default: its current one)"),
        add("--namespace", metavar="NS", help="for jobs' pods"),
        add("--scheduler", metavar="deque|kubernetes", help="who picks the node (default: deque)"),
        add("--scheduler-name", metavar="NAME", help="a scheduler other than the cluster's default"),
        add("--image", help="for jobs that name none"),
        add("--pull-secrets", "--pull-secret", metavar="NAME[,NAME]", help="Secrets with which to pull images"),
        add("--claim", metavar="NAME", help="a volume claim on which outputs outlast their pods"),
        add("--prometheus-url", "--prometheus", metavar="URL", help="where DCGM's figures are"),
        add("--gpu-resource", metavar="NAME", help="default: nvidia.com/gpu"),
        add("--runtime-class", metavar="NAME", help="the pods' RuntimeClass"),
        add("--run-as-user", metavar="UID", help="default: 1000"),
        add("--run-as-group", metavar="GID", help="default: 1000"),
        add(
            "--linger",
            metavar="DURATION",
            help="an ended pod's wait for the controller (default: 7d; with --claim, 1h)",
        ),
        add(
            "--capacity",
            action="append",
            metavar="nodes=N,gpus=N,cpus=N,memory=SIZE",
            help="N nodes of this size each, in place of cluster-wide rights",
        ),
    ]


def _add_slurm_flags(parser: Parser) -> list[argparse.Action]:
    """Those that go under `slurm`."""
    add = parser.add_argument_group("Slurm").add_argument
    add(
        "--slurm",
        action="store_true",
        help="its nodes are your own jobs on a Slurm cluster",
    )
    parser.rest = "options"
    add("options", nargs="*", metavar="SBATCH_OPTION", help="for sbatch, after --, such as --partition=gpu")
    return [
        add("--ssh", metavar="USER@HOST", help="the login node, unless this is one"),
        add("--pilot-time", metavar="DURATION", help="the time limit of each of those jobs"),
        add("--python", metavar="PATH", help="there, 3.11 or later; jobs get its packages"),
        add("--setup", metavar="LINE", help="runs there first, such as 'module load python'"),
        add("--folder", metavar="DIR", help="on shared storage (default: .deque-pilots in your home there)"),
    ]


def _add_cloud_flags(parser: Parser) -> list[argparse.Action]:
    """Those that go under `cloud`."""
    group = parser.add_argument_group("AWS and GCP")
    add, choose = group.add_argument, group.add_mutually_exclusive_group().add_argument
    choose("--aws", dest="cloud", action="store_const", const="aws", help="its nodes are rented from Amazon EC2")
    choose("--gcp", dest="cloud", action="store_const", const="gcp", help="or from Google Compute Engine")
    return [
        add("--project", metavar="ID", help="GCP's"),
        add("--instance-type", dest="instance_types", action="append", metavar="T[,T]", help="what it may launch"),
        add("--spot", action=argparse.BooleanOptionalAction, help="cheaper machines, which may be taken back"),
        add("--machine-image", metavar="ID", help="default: the provider's own for GPUs"),
        add("--disk-size", metavar="SIZE", help="of each machine (default: 200GiB)"),
        add("--join-url", metavar="URL", help="where machines dial the controller (default: it dials them)"),
        add("--bucket", metavar="NAME", help="for output, while the controller is away"),
        add("--subnet", dest="subnets", action="append", metavar="ID[,ID]", help="default: the default network's"),
        add("--firewall", metavar="ID", help="a security group or a network tag (default: Deque makes one)"),
        add("--shared-folder", metavar="HOST:PATH", help="an NFS export, which machines mount at /shared"),
        add("--max-lifetime", metavar="DURATION", help="then GCP stops a machine (default: 15d)"),
        add("--max-node-hours", metavar="N", help="start only jobs whose time limits fit what is left"),
        add("--price", dest="prices", action="append", metavar="[TYPE=]PRICE", help="for an hour, to show costs"),
    ]


def _cloud_changes(flags: list[argparse.Action], args: argparse.Namespace, old: Json) -> Json:
    changes = _changes(flags, args)
    if changes and not (args.cloud or old):
        flag = next(flag for flag in flags if flag.dest in changes)
        raise Invalid(f"{flag.option_strings[0]} is for a cloud pool. Add --aws or --gcp.")
    for name in changes.keys() & {"instance_types", "subnets", "prices"}:
        changes[name] = names(changes[name])
    types = changes.get("instance_types") or old.get("instance_types", [])
    if prices := changes.get("prices"):
        if len(types) == 1:
            prices = [price if "=" in price else f"{types[0]}={price}" for price in prices]
        kept = {} if "" in args.prices else old.get("prices", {})
        changes["prices"] = [*(f"{name}={price}" for name, price in kept.items() if name in types), *prices]
    return changes | ({"provider": args.cloud} if args.cloud else {})


def _add_growth_flags(parser: Parser) -> list[argparse.Action]:
    add = parser.add_argument_group("growing and shrinking").add_argument
    return [
        add("--min-nodes", "--min", metavar="N", help="keep at least this many"),
        add("--max-nodes", "--max", metavar="N", help="add at most this many"),
        add("--idle-period", "--idle", metavar="DURATION", help="then a node goes (default: 10m)"),
        add("--join-timeout", metavar="DURATION", help="for a new node (default: 15m)"),
        add("--add-command", metavar="LINE", help="gets a machine that runs `deque agent`"),
        add("--remove-command", metavar="LINE", help="gives back the machine $DEQUE_NODE"),
        add("--shape", dest="shapes", action="append", metavar="gpus=N,cpus=N,memory=SIZE", help="of a new node"),
    ]


def _changes(flags: list[argparse.Action], args: argparse.Namespace) -> Json:
    """An empty text puts a setting back to its default."""
    changes = given(flags, args)
    changes |= {name: [*filter(None, value)] for name, value in changes.items() if isinstance(value, list)}
    return changes | {name: _default(name) for name, value in changes.items() if value == ""}


def _default(name: str) -> object:
    from jupyter_deque.model.cloud import CloudChange
    from jupyter_deque.model.pool import Kubernetes, PoolSettings, SlurmChange

    return next(
        model().model_dump(mode="json")[name]
        for model in (PoolSettings, Kubernetes, SlurmChange, CloudChange)
        if name in model.model_fields
    )


def _added(args: argparse.Namespace, old: Json) -> Json:
    """--mount and -e add to what the pool has, unless an empty one clears that."""
    changes: Json = {}
    if args.mount:
        changes["bind_mounts"] = [*([] if "" in args.mount else old.get("bind_mounts", [])), *filter(None, args.mount)]
    if args.env:
        kept = {} if "" in args.env else old.get("variables", {})
        changes["variables"] = kept | variables([*filter(None, args.env)])
    return changes


def _setting(parser: Parser, *, must_exist: bool) -> Run:
    parser.explain("What isn't given stays. --mount and -e add, and '' clears a setting first.")
    add_name(parser, "pools")
    flags = [
        parser.add_argument("--provider", help="who provides its nodes"),
        parser.add_argument("--region", help="where its nodes are"),
        parser.add_argument("--cpus-per-gpu", metavar="N", help="for GPU jobs that ask for no CPUs"),
        parser.add_argument("--memory-per-gpu", metavar="SIZE", help="for GPU jobs that ask for no memory"),
    ]
    cluster_flags = _add_cluster_flags(parser)
    slurm_flags = _add_slurm_flags(parser)
    cloud_flags = _add_cloud_flags(parser)
    flags += _add_growth_flags(parser)
    parser.add_argument("--mount", action="append", metavar="HOST:CONTAINER[:ro]", help="for every container")
    parser.add_argument("-e", "--env", action="append", metavar="NAME[=VALUE]", help="for every job")
    parser.add_json()

    def run(args: argparse.Namespace) -> None:
        connection, path = Connection(), f"pools/{segment(args.name)}"
        changes, cluster = _changes(flags, args), _changes(cluster_flags, args)
        if args.kubeconfig:
            from jupyter_deque.client.kubeconfig import read_kubeconfig

            changes["kubeconfig"] = read_kubeconfig(args.kubeconfig, args.context)
            cluster |= {"context": args.context, "in_cluster": False}
        if cluster:
            changes["kubernetes"] = cluster
        if must_exist:
            old = connection.request("GET", path)
        else:
            old = {pool["name"]: pool for pool in connection.request("GET", "pools")}.get(args.name, {})
            if old.get("kubernetes") or old.get("slurm") or old.get("cloud"):
                raise Conflict(f"There is a pool {args.name} already. Change it with: deque pool set {args.name}")
        slurm = _changes(slurm_flags, args) | ({"options": [*filter(None, args.options)]} if args.options else {})
        if slurm and not (args.slurm or old.get("slurm")):
            raise Invalid(
                f"{(args.options or ['--' + next(iter(slurm)).replace('_', '-')])[0]} is for a Slurm pool. Add --slurm."
            )
        if args.slurm and not old.get("slurm"):
            if not args.pilot_time:
                raise Invalid("A Slurm pool needs a time limit for its pilots. Add --pilot-time, such as 4h.")
            note("Checking the cluster, and installing Deque there. The first time may take a few minutes.")
        changes |= {"slurm": slurm} if slurm else {}
        if cloud := _cloud_changes(cloud_flags, args, old.get("cloud") or {}):
            changes["cloud"] = cloud
        added = _added(args, old)
        basis = query(revision=old.get("revision", "new")) if added else ""  # those replace what was read
        saved("Pool", connection.open("PUT", path + basis, changes | added, timeout_s=None).json(), args.json)

    return run


def pool_command(parser: Parser) -> Run:
    parser.examples(
        "deque pool add cloud --aws --region us-east-1 --instance-type g6.xlarge,g6.12xlarge --max-nodes 4",
        "deque pool add cluster --kubeconfig ~/.kube/config --namespace ml",
        "deque pool add uni --slurm --ssh me@login --shape gpus=1,cpus=8,memory=32GiB --max 4 --pilot-time 8h",
        "deque pool set default --mount /data:/data:ro --mount '/scratch/{user}:/scratch' -e HF_HOME=/scratch/hf",
    )
    return parser.add_actions(
        list=("list the pools", _list),
        show=("show a pool, its health and its use", lambda p: show_with_health(p, "pools", _describe)),
        add=("create a pool", partial(_setting, must_exist=False)),
        set=("change a pool", partial(_setting, must_exist=True)),
        delete=("delete a cloud, Kubernetes or Slurm pool, or one that has no machines", _delete),
    )
