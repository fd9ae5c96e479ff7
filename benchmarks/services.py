"""One app, reached directly, through Deque's gateway and through jupyter-server-proxy. Exits with 1 on a miss."""

import asyncio
import itertools
import multiprocessing
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks import quick_app
from tests.support import Deque, wait_for
from tests.support.ports import free_port
from tests.support.team import team

PEER = "jupyter-server-proxy"
PEER_FOLDER = Path(os.environ.get("PEERS_TOOLS", Path.home() / ".cache/jupyter-deque-peers"), PEER)
APP = [sys.executable, quick_app.__file__]
ROUNDS, REQUESTS_A_ROUND = 10, 200
CLIENTS, LOAD_S = 16, 3
API_REQUESTS, HAND_OVERS = 1000, 30
TARGET_S = 0.002
WAKINGS, WAKING_TARGET_S = 10, 0.5
LOCAL, AGENT = "Deque, on its own host", "Deque, on an agent with TLS"


class Way(NamedTuple):
    url: str
    authorization: str = "none"

    @property
    def address(self) -> tuple[str, int]:
        return "127.0.0.1", urlsplit(self.url).port or 0

    def request(self, path: str) -> bytes:
        parts = urlsplit(self.url + path)
        return (
            f"GET {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nAuthorization: {self.authorization}\r\n\r\n".encode()
        )


def _length_in(head: bytes) -> int:
    match = re.search(rb"Content-Length: (\d+)", head)
    assert match and head.startswith(b"HTTP/1.1 200"), head  # noqa: PT018
    return int(match[1])


def times_s(way: Way, path: str, count: int) -> list[float]:
    """One request after another, on one connection."""
    request, times, buffer = way.request(path), [], bytearray(2**20)
    with socket.create_connection(way.address) as connection:
        for _ in range(count):
            began = time.perf_counter()
            connection.sendall(request)
            head, _, body = connection.recv(2**16).partition(b"\r\n\r\n")
            left = _length_in(head) - len(body)
            while left:
                left -= (size := connection.recv_into(buffer))
                assert size
            times.append(time.perf_counter() - began)
    return times


def requests_per_second(way: Way) -> float:
    async def client(until: float) -> int:
        (reader, writer), request, count = await asyncio.open_connection(*way.address), way.request("small"), 0
        with closing(writer):
            while time.monotonic() < until:
                writer.write(request)
                await reader.readexactly(_length_in(await reader.readuntil(b"\r\n\r\n")))
                count += 1
        return count

    async def crowd() -> float:
        began = time.monotonic()
        return sum(await asyncio.gather(*(client(began + LOAD_S) for _ in range(CLIENTS)))) / (time.monotonic() - began)

    return asyncio.run(crowd())


def _saturate(way: Way, path: str) -> None:
    while True:
        _ = requests_per_second(way) if path == "small" else times_s(way, path, 1)


@contextmanager
def saturated(way: Way, path: str) -> Iterator[None]:
    (process := multiprocessing.get_context("fork").Process(target=_saturate, args=(way, path))).start()
    try:
        yield
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


def api_times_s(deque: Deque) -> list[float]:
    times = []
    for _ in range(API_REQUESTS):
        began = time.perf_counter()
        deque.api("GET", "status")
        times.append(time.perf_counter() - began)
    return times


def hand_over_s(deque: Deque) -> float:
    """From one job's last command to the next one's first, on the one GPU."""
    stamps = deque.work / "stamps"
    spec = {"command": f"echo $EPOCHREALTIME >>{stamps}", "resources": {"gpus": 1}}
    deque.api("POST", "jobs", spec | {"command": deque.gate(gate := f"gate-{time.time_ns()}")})
    last = [deque.api("POST", "jobs", spec)["id"] for _ in range(HAND_OVERS + 1)][-1]
    deque.open(gate)
    deque.until(last, "succeeded")
    times = [float(line) for line in stamps.read_text().split()]
    stamps.unlink()
    return statistics.median(after - before for before, after in itertools.pairwise(times))


def start_peers(deque: Deque, stack: ExitStack) -> tuple[Way, Way]:
    """The app by itself, and behind a Jupyter server."""
    if not PEER_FOLDER.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-warn-conflicts", "--target", PEER_FOLDER, PEER],
            check=True,
        )
    app_port, jupyter_port, token = free_port(), free_port(), os.urandom(16).hex()
    jupyter = [sys.executable, "-S", "-m", "jupyter_server", "--allow-root", f"--port={jupyter_port}", "--ip=127.0.0.1"]
    jupyter += ["--ServerApp.jpserver_extensions=jupyter_server_proxy=True", "--log-level=ERROR"]
    variables = deque.env | {"PORT": str(app_port), "PYTHONPATH": str(PEER_FOLDER), "JUPYTER_TOKEN": token}
    for command in (APP, jupyter):
        process = stack.enter_context(
            subprocess.Popen(command, env=variables, cwd=deque.work, stderr=subprocess.DEVNULL)
        )
        stack.callback(process.kill)
    return Way(f"http://127.0.0.1:{app_port}/"), Way(
        f"http://127.0.0.1:{jupyter_port}/proxy/{app_port}/", f"token {token}"
    )


def start_service(deque: Deque, name: str, pool: str) -> Way:
    url = deque("service", "up", name, "--wait", "--replicas", "1", "--pool", pool, "--", " ".join(APP)).strip()
    return Way(url, f"Bearer {deque('service', 'token', name).strip()}")


def _answers(way: Way) -> bool:
    with suppress(ConnectionError):
        return bool(times_s(way, "small", 20))
    return False


def compare(ways: dict[str, Way]) -> dict[str, float]:
    """Prints a table, and gives what each adds at the median."""
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _, (name, way) in itertools.product(range(ROUNDS), ways.items()):
        samples[name] += times_s(way, "small", REQUESTS_A_ROUND)
    added = {name: statistics.median(times) - statistics.median(samples["Direct"]) for name, times in samples.items()}
    print(
        f"| | Median | Added | p99 | Requests a second, {CLIENTS} clients | One download |\n|---|---|---|---|---|---|"
    )
    for name, way in ways.items():
        cuts = statistics.quantiles(samples[name], n=100)
        times = " | ".join(f"{seconds * 1000:.2f} ms" for seconds in (cuts[49], added[name], cuts[98]))
        speed = quick_app.LARGE_BYTES / 2**20 / statistics.median(times_s(way, "large", 5))
        print(f"| {name} | {times} | {requests_per_second(way):,.0f} | {speed:,.0f} MiB/s |", flush=True)
    return added


def disturb(deque: Deque, ways: dict[str, Way]) -> None:
    print("\n| Saturated | With | API median | API p99 | Hand-over |\n|---|---|---|---|---|")
    loads = [("Nothing", ""), *itertools.product(("Direct", LOCAL, AGENT), ("small", "large"))]
    for name, path in loads:
        with saturated(ways[name], path) if path else ExitStack():
            cuts, gap_s = statistics.quantiles(api_times_s(deque), n=100), hand_over_s(deque)
        times = " | ".join(f"{seconds * 1000:.1f} ms" for seconds in (cuts[49], cuts[98], gap_s))
        print(f"| {name} | { {'small': 'requests', 'large': 'downloads', '': ''}[path] } | {times} |", flush=True)


def waking_s(deque: Deque) -> list[float]:
    """A first request to a suspended replica, which holds 512 MiB and gets its GPU back."""
    deque.write("heavy.py", "WEIGHTS = bytearray(b'w') * 2**29\ndef predict():\n    return len(WEIGHTS)\n")
    url = deque("service", "up", "heavy", "--wait", "--gpus", 1, "--idle-timeout", "1s", "heavy.py:predict").strip()
    headers, times = {"Authorization": f"Bearer {deque('service', 'token', 'heavy').strip()}"}, []
    for _ in range(WAKINGS):
        wait_for(lambda: deque.api("GET", "jobs?state=suspended"), "it to sleep")
        began = time.perf_counter()
        with urllib.request.urlopen(urllib.request.Request(url, b"{}", headers)) as answer:
            assert int(answer.read()) == 2**29
        times.append(time.perf_counter() - began)
    return times


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        deque = Deque(scratch)
        lab = stack.enter_context(team(deque, "--tls", "--pool", "head", "--gpu-ids", "0", "--cpus", "8", apart=False))
        lab.agent("far", "--pool", "far", "--gpu-ids", "none", "--cpus", "8")
        direct, peer = start_peers(deque, stack)
        ways = {
            "Direct": direct,
            LOCAL: start_service(deque, "near", "head"),
            AGENT: start_service(deque, "far", "far"),
        }
        ways[PEER] = peer
        for name, way in ways.items():
            wait_for(lambda way=way: _answers(way), name)
        added = compare(ways)
        disturb(deque, ways)
        wakings = waking_s(deque)
    print(f"\nWaking: {statistics.median(wakings) * 1000:.0f} ms at the median, {max(wakings) * 1000:.0f} ms at most")
    is_met = max(added[LOCAL], added[AGENT]) < min(TARGET_S, added[PEER])
    print(f"\nUnder {TARGET_S * 1000:g} ms added, and ahead of {PEER}: {'met' if is_met else 'MISSED'}")
    return 0 if is_met and max(wakings) < WAKING_TARGET_S else 1


if __name__ == "__main__":
    sys.exit(main())
