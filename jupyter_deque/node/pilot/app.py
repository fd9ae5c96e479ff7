"""The ordinary agent, inside a Slurm job. Once that has gone, it runs on the login node to hand over what is left."""

import asyncio
import json
import os
import shutil
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.pool import NodeShape
from jupyter_deque.model.probe import Probe, ProbeResult
from jupyter_deque.node.agent.app import App
from jupyter_deque.node.agent.uplink import BridgedUplink
from jupyter_deque.node.configuration import settings_from
from jupyter_deque.node.driver import Driver, is_installed
from jupyter_deque.node.ending import note_ending, note_warning, runs_tasks
from jupyter_deque.node.home import Home
from jupyter_deque.node.logs import start_logging
from jupyter_deque.node.machine import Machine
from jupyter_deque.node.pilot.allocation import allocation
from jupyter_deque.node.pilot.bridge import bridge, socket_in
from jupyter_deque.node.pilot.login import SETTINGS, STARTED, outside_slurm
from jupyter_deque.node.settings import Agent, MachineSettings
from jupyter_deque.protocol.tasks import Order
from jupyter_deque.transport.background import start

FIRST_CALL_PATIENCE_S = 180
"""The controller may learn of its start only from Slurm, which it asks once a minute."""
_NOT_FOR_JOBS = ("SBATCH_", "SSH_", "XDG_SESSION_", "XDG_RUNTIME_DIR", "DBUS_", "ENVIRONMENT", "OLDPWD")


class PilotMachine(Machine):
    """Its jobs get the cluster's variables beneath their own, and the pool's Python unless theirs is here."""

    def __init__(
        self, variables: dict[str, str], home: Path, store_id: str, settings: MachineSettings, news: Callable[[], None]
    ) -> None:
        super().__init__(home, store_id, settings, news)
        self._variables = variables

    def probe(self, probe: Probe) -> ProbeResult:
        # The pool's owner has one account here, whatever it is called.
        result = super().probe(probe.but(trust="owner"))
        # Under another name, they may be shut out of their own folder, though the cluster mounts it.
        rights = os.R_OK | os.X_OK | (0 if result.account == probe.user else os.W_OK)
        if result.sees and os.path.exists(probe.folder) and not os.access(probe.folder, rights):
            result = result.but(sees=False, sees_file=False)
        python = str(Path(sys.prefix).with_name("jobs") / "bin" / "python")
        # On another's disk, even /usr/bin/python3 is another Python, with other packages.
        programs = [path for path in result.programs if result.sees or path in probe.required]
        return result.but(programs=programs, python=python, path=self._variables["PATH"])

    def sync(self, orders: Mapping[str, Order]) -> None:
        super().sync({key: self._with_variables(order) for key, order in orders.items()})

    def _with_variables(self, order: Order) -> Order:
        if not order.launch or order.launch.container:
            return order
        return order.but(launch=order.launch.but(variables=self._variables | order.launch.variables))


def _agent(home: Path, told: Json, offered: Json) -> App:
    variables = {name: value for name, value in outside_slurm().items() if not name.startswith(_NOT_FOR_JOBS)}
    # Without systemd's bus, keepers stay in Slurm's cgroup. The rest are for the jobs' Python, and not for ours.
    for name in os.environ.keys() - (variables.keys() - {"PYTHONPATH", "PYTHONHOME"}):
        del os.environ[name]
    variables["PATH"] = f"{os.path.dirname(told['python'])}:{variables.get('PATH', os.defpath)}"
    engine = shutil.which("apptainer") or ""  # before Docker, whose containers would be outside Slurm's job
    settings = settings_from(Agent, {"node_name": told["name"], "container_engine": engine, **offered})
    start_logging("", settings.node_name)
    address = socket.gethostname()
    with suppress(OSError):
        address = socket.gethostbyname(address)
    uplink = BridgedUplink(socket_in(str(home)), told["token"], address)
    return App(Home(home, shared=False, is_agent=True), settings, uplink, partial(PilotMachine, variables))


async def _fly(home: Path, told: Json) -> None:
    is_evicted = False

    def evict(*_: object) -> None:
        nonlocal is_evicted
        is_evicted = True
        note_ending(home, f"Slurm took back {told['name']}")

    signal.signal(signal.SIGTERM, evict)  # not by the loop, which might first hear of a job that the same signal ended
    # Slurm sends SIGCONT to all of a job's processes, and only then SIGTERM to each in turn.
    signal.signal(signal.SIGCONT, lambda *_: note_warning(home))
    (home / STARTED).touch()
    with closing(Driver([])) as driver:
        devices = driver.read(renew=True).devices if is_installed() else []
    shape = NodeShape.parse(told["shape"])
    app = _agent(home, told, allocation(os.environ, devices, shape) | {"resources": shape.custom})
    serving = start(app.serve())
    alone = start(app.until_abandoned(told["idle_s"], first_s=FIRST_CALL_PATIENCE_S))
    while not (is_evicted or serving.done() or alone.done()):
        await asyncio.sleep(0.2)
    while runs_tasks(home):  # Slurm ends them all as soon as we leave
        await asyncio.sleep(0.2)
    note_ending(home)
    if serving.done():
        serving.result()
    print("Slurm ended it." if is_evicted else "It had no job, and no word from the controller.", file=sys.stderr)


async def _collect(home: Path, told: Json) -> None:
    app = _agent(home, told, {"gpu_ids": []})
    note_ending(home)
    done, _ = await asyncio.wait([start(bridge(str(home))), start(app.serve())], return_when=asyncio.FIRST_COMPLETED)
    done.pop().result()


def main(role: str, link: str) -> int:
    os.umask(0o077)
    try:
        told = json.loads((Path(link) / SETTINGS).read_text())
        asyncio.run({"fly": _fly, "collect": _collect}[role](Path(link).resolve(), told))
    except (DequeError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
