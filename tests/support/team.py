"""A controller with a port, and real agents on hosts that share no files with it."""

import contextlib
import json
import os
import signal
from pathlib import Path

from tests.rig.hosts import network
from tests.support import alive, wait_for
from tests.support.ports import free_port


class Agent:
    def __init__(self, team, name, flags, host, variables):
        self._team, self.name, self._flags, self.host, self._variables = team, name, flags, host, variables
        self.home = team.private / name
        self.log = team.deque.work.parent / f"{name}.log"

    def launch(self, *flags):
        deque = self._team.deque
        prefix = [*self.host.command, "env"] if self.host else []
        words = ["agent", "--url", self._team.url, "--token", self._team.token, "--name", self.name]
        command, deque.command = deque.command, [*prefix, *deque.command]
        try:
            with self.log.open("a") as log:
                env = {"DEQUE_HOME": str(self.home), **self._variables}
                self.process = deque.start(*words, *self._flags, *flags, env=env, stdout=log, stderr=log)
        finally:
            deque.command = command
        return self

    def start(self):
        """Its own word comes first, since the controller may still show the one that was just killed as online."""
        before = self._joins()
        self.launch()
        wait_for(lambda: self._joins() > before, self.log.read_text)
        return self.until("online", "drained")

    def _joins(self):
        return self.log.read_text().count(f"as node {self.name}.") if self.log.exists() else 0

    def node(self):
        return next((node for node in self._team.deque.api("GET", "nodes") if node["name"] == self.name), {})

    def until(self, *states):
        wait_for(lambda: self.node().get("state") in states, lambda: f"{states}: {self.log.read_text()}")
        return self

    def kill(self):
        os.kill(self.process.pid, signal.SIGKILL)
        wait_for(lambda: not alive(self.process.pid), "the agent to die")

    def path(self, path):
        """Where the test finds a path of the agent's."""
        return Path(self.host.path(path)) if self.host else Path(path)


class Team:
    def __init__(self, deque, net, flags):
        self.deque, self.net = deque, net
        address = net.address if net else "127.0.0.1"
        self.flags = ["--listen", f"{address}:{free_port(address)}", *flags]
        self.private = deque.work.parent / "agents"
        self.private.mkdir(0o755)
        self.agents = {}
        self.url = deque.serve(*self.flags).api("GET", "status")["public_url"]
        self.token = deque("token", "create", "--agent").strip()

    def agent(self, name, *flags, hide=(), home=None, settings=None, start=True, **variables):
        """On a network, its host sees neither the controller's home, nor the submitter's folder, nor other agents."""
        host = self.net and self.net.host(name, hide=[self.deque.home, self.deque.work, self.private, *hide])
        flags = flags or ("--gpu-ids", "0,1", "--cpus", "8")
        if settings:
            (config := self.deque.work.parent / f"{name}.json").write_text(json.dumps({"Agent": settings}))
            flags = (*flags, "--config", config)
        self.agents[name] = agent = Agent(self, name, flags, host, variables)
        agent.home = home or agent.home
        return agent.start() if start else agent

    def restart_controller(self):
        self.deque.kill_controller()
        self.deque.serve(*self.flags)


@contextlib.contextmanager
def team(deque, *flags, apart=True):
    """With `apart`, each agent has a host of its own. Otherwise they are processes on this one."""
    with network() if apart else contextlib.nullcontext() as net:
        try:
            yield Team(deque, net, flags or ["--no-local", "--tls"])
        finally:
            deque.close()  # before the network goes, and its addresses lead elsewhere
