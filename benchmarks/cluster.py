"""Time the controller's API beside a large cluster, on the tests' rig. Needs root. Exits with 1 on a miss."""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks import crowd
from benchmarks.adapter import wait_for
from benchmarks.deque import installation
from benchmarks.mix import percentile, run_mix
from jupyter_deque.client.handles import python_shell
from jupyter_deque.model.sweep import MAX_SWEEP_JOBS
from jupyter_deque.submit.gather import gather
from tests.support import Deque
from tests.support.cluster import Cluster, running
from tests.support.proxy import Proxy

TARGET_P99_S = 0.1
Times = dict[str, list[float]]


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=3000, help="other people's (default: 3000)")
    parser.add_argument("--jobs", type=int, default=2000, help="Deque's, each with a pod (default: 2000)")
    parser.add_argument("--seconds", type=float, default=50, help="of each measure (default: 50)")
    arguments = parser.parse_args(words)
    if min(arguments.nodes, arguments.jobs, arguments.seconds) < 1 or arguments.pods < 0:
        parser.error("give at least one node, one job and one second")
    if arguments.jobs > min(arguments.nodes * (crowd.GPUS_PER_NODE - 1), MAX_SWEEP_JOBS):
        parser.error(f"a node holds {crowd.GPUS_PER_NODE - 1} jobs, and the most in all is {MAX_SWEEP_JOBS}")
    if os.geteuid() != 0:
        parser.error("the cluster needs root")
    return arguments


def say(text: str) -> None:
    print(f"{time.strftime('%X')} {text}, load {os.getloadavg()[0]:.1f}", file=sys.stderr)


@contextmanager
def controller(*flags: str) -> Iterator[Deque]:
    with tempfile.TemporaryDirectory(prefix="deque-") as folder, closing(Deque(folder)) as deque:
        deque.configure(start_deadline="1h")  # its pods never start
        yield deque.serve(*flags)


def submission(**more: object) -> dict:
    spec = {"command": "true", "resources": {"gpus": 1}, "work_dir": "/", **more}
    return spec | {"origin": gather(spec, python_shell())}


def time_empty(seconds: float) -> Times:
    """Its jobs are held, since running them would take the cores that the pods of the large one don't."""
    with controller("--gpu-ids", "0") as deque:
        deque.api("POST", "jobs", held := submission(hold=True))
        return run_mix(deque.connection, held, 1, seconds)


def time_large(cluster: Cluster, arguments: argparse.Namespace) -> tuple[Times, Counter[str]]:
    """With the requests to the API server while nothing changes."""
    namespace = cluster.namespace()
    crowd.fill(cluster.kubeconfig, cluster.namespace(), arguments.nodes, arguments.pods)
    say("made the nodes and others' pods")
    with closing(Proxy(cluster.kubeconfig)) as proxy, controller("--no-local") as deque:
        kubeconfig = proxy.write_kubeconfig(Path(deque.work, "kubeconfig"))
        deque("pool", "add", "large", "--kubeconfig", kubeconfig, "--namespace", namespace)
        # A folder that this machine lacks is the image's, so no snapshot is asked for.
        spec = {"placement": {"labels": {crowd.LABEL: "yes"}}, "environment": {"image": "a"}, "work_dir": "/in-image"}
        deque.api("POST", "jobs", submission(**spec, args=["{number}"], sweep={"number": f"1..{arguments.jobs}"}))
        say(f"submitted the jobs to controller {deque.pid()}")

        def all_are_placed() -> bool:
            unplaced = ("get", "pods", "--namespace", namespace, "--field-selector=spec.nodeName=", "--output=name")
            made = sum(request.status == 201 for request in proxy.seen("POST", "secrets"))
            return made >= arguments.jobs and not cluster.kubectl(*unplaced)

        wait_for(all_are_placed, "the jobs' pods to have nodes", 400, every_s=2)
        say("their pods have nodes")
        process, before = psutil.Process(deque.pid()), len(proxy.requests)
        process.cpu_percent()
        time.sleep(arguments.seconds)
        at_rest = Counter(f"{request.verb} {request.resource}" for request in proxy.requests[before:])
        print(f"At rest: {process.cpu_percent():.0f} % of a core, {process.memory_info().rss / 1e6:.0f} MB")
        say("starting the mix")
        before = len(proxy.requests)
        times = run_mix(deque.connection, submission(**spec), arguments.jobs, arguments.seconds)
        in_mix = Counter(f"{request.verb} {request.resource}" for request in proxy.requests[before:])
        print(f"Requests to the API server in {arguments.seconds:g} s at rest: {dict(at_rest)}")
        print(f"In the mix, with {len(times['POST jobs'])} submissions: {dict(in_mix)}")
        return times, at_rest


def table(columns: dict[str, Times]) -> str:
    lines = [f"{'ms':20}{'samples':>8}" + "".join(f"{f'{name} p{p}':>12}" for name in columns for p in (50, 99))]
    for kind, samples in next(iter(columns.values())).items():
        figures = (percentile(times[kind], p) * 1000 for times in columns.values() for p in (50, 99))
        lines.append(f"{kind:20}{len(samples):8}" + "".join(f"{figure:12.1f}" for figure in figures))
    return "\n".join(lines)


def main(words: list[str] | None = None) -> int:
    arguments = parse(words)
    os.environ.pop("DEQUE_TEST_CLUSTER", None)  # it leaves a cluster unfit for anything else
    print(f"{installation()}, {len(os.sched_getaffinity(0))} cores")
    with running() as cluster:
        empty = time_empty(arguments.seconds)
        say("timed the empty controller")
        large, at_rest = time_large(cluster, arguments)
        say("timed the large one")
    for times in (empty, large):
        times["all"] = [seconds for some in times.values() for seconds in some]
    print(f"\n{table({'empty': empty, 'large': large})}\n")
    targets = {
        "the API's p99 is under 100 ms": percentile(large["all"], 99) < TARGET_P99_S,
        "no pod is polled": not any(kind.startswith(("GET pods", "LIST pods")) for kind in at_rest),
    }
    for target, is_met in targets.items():
        print(f"{'met' if is_met else 'MISSED':8}{target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
