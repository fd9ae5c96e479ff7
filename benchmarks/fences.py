"""What a task's cgroup and its fence add to the hand-over, in the tests' guest. Needs root."""

import statistics
import sys
import tempfile
from pathlib import Path

from tests.machines.server import CARDS, Server, servers

JOBS, ROUNDS = 25, 4
MOST_ADDED = 0.2
STAMP = "echo $EPOCHREALTIME >>stamps"
SET_UP = {
    "no cgroup": "mv /usr/bin/systemd-run /usr/bin/away; systemctl restart deque",
    "a cgroup, with the fence off": "mv /usr/bin/away /usr/bin/systemd-run; systemctl restart deque",
    "a cgroup, with the fence on": "deque node set gpu1 --fence on",
}


def handovers_ms(server: Server) -> list[float]:
    """From one job's last instruction to the next one's first."""
    line = f"{STAMP}; sleep 0.6; {STAMP}"  # longer than what is forked ahead waits, as a real job is
    ids = server(
        f"rm -f stamps; deque submit --hold --gpus 1 --gpu-model l4 --sweep n=1..{JOBS} --name 'n{{n}}' -- '{line}'",
        "ada",
    )
    server(f"deque release s{ids.split()[0]}; until [ $(cat stamps | wc -l) = {2 * JOBS} ]; do sleep 3; done", "ada")
    stamps = [float(word) for word in server("cat stamps", "ada").split()]
    return [1000 * (start - end) for end, start in zip(stamps[1::2], stamps[2::2], strict=False)][4:]


def main() -> int:
    samples: dict[str, list[float]] = {way: [] for way in SET_UP}
    with tempfile.TemporaryDirectory() as folder, servers(Path(folder), "gpu1") as (server,):
        server("rm /usr/bin/podman")
        server.fit_gpus(*CARDS)
        server.install()
        server("deque setup controller")
        for _ in range(ROUNDS):
            server("deque node set gpu1 --fence off")
            for way, line in SET_UP.items():
                server(line)
                server.until("deque doctor --gpu | grep passed")
                enforcement = server.json("node list")[0]["enforcement"]
                assert (enforcement["cgroups"], enforcement["fence"]) == (way != "no cgroup", way.endswith("on"))
                samples[way] += handovers_ms(server)
    *others, fenced = (statistics.median(some) for some in samples.values())
    for way, some in samples.items():
        print(f"{way:<30} {statistics.median(some):6.0f} ms ({len(some)})")
    added = fenced / min(others) - 1
    print(f"At most {MOST_ADDED:.0%} may be added: {'met' if added <= MOST_ADDED else 'MISSED'}, at {added:.0%}.")
    return int(added > MOST_ADDED)


if __name__ == "__main__":
    sys.exit(main())
