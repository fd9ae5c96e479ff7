"""A real Slurm cluster from the system's packages: a login node and compute nodes, on hosts of their own.

They share this machine's files and accounts. A GPU is a link to /dev/null. There is no accounting, so no `sacct`.
"""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.rig.accounts import as_user
from tests.rig.hosts import network
from tests.support import need, wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=512
GresTypes=gpu
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
NodeName={nodes} CPUs={cpus} RealMemory={memory_mib} Gres=gpu:{gpu_type}:{gpus}
PartitionName=main Nodes=ALL Default=YES
"""
PROMPT = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,requeue_delay=0\nKillWait=2\n"
"""Slurm's own defaults wait seconds at each step, which a test has no use for."""


class Slurm:
    def __init__(self, stack, net, folder, names):
        self._stack, self.net, self.folder = stack, net, folder
        self.login = net.host("login")
        self.nodes = [net.host(name) for name in names]
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": "/usr/bin:/bin"}

    def command(self, user=None):
        """An argv prefix that runs a program on the login node, in the caller's folder."""
        ids = as_user(user)
        become = [need("setpriv"), f"--reuid={user}", f"--regid={ids['group']}", "--clear-groups"] if user else []
        return [*self.login.command[:-1], "--wd=.", "--", *become]

    def call(self, *words, user=None, env=None, **settings):
        command = [*self.command(user), *map(str, words)]
        return subprocess.run(command, env=self.env | (env or {}), capture_output=True, text=True, **settings)

    def __call__(self, *words, **settings):
        """The output of a command that must succeed."""
        result = self.call(*words, **settings)
        assert result.returncode == 0, result
        return result.stdout

    def start(self, host, name, *words):
        """A daemon. It ends with its host."""
        with (self.folder / f"{name}.log").open("a") as log:
            command = [*host.command, *map(str, words)]
            daemon = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._stack.callback(daemon.wait)
        self._stack.callback(daemon.kill)
        return daemon

    def start_controller(self):
        self.controller = self.start(self.login, "slurmctld", need("/usr/sbin/slurmctld"), "-D")
        wait_for(lambda: "is UP" in self.call("scontrol", "ping").stdout, self.logs)

    def wall_off_nodes(self):
        """From then on the compute nodes reach the login node and each other, and not the test's own host."""
        for node in self.nodes:
            subprocess.run([*node.command, need("ip"), "route", "add", "unreachable", self.net.address], check=True)

    def logs(self):
        return "\n".join(f"{log.name}:\n{log.read_text()[-3000:]}" for log in self.folder.glob("*.log"))


@contextlib.contextmanager
def slurm(nodes=2, *, cpus=8, memory_mib=8192, gpus=2, gpu_type="v100-32gb", settings=PROMPT):
    """Yields a `Slurm` whose nodes, node1 and so on, are idle. All that runs on its hosts goes with it."""
    programs = [need(f"/usr/sbin/{name}") for name in ("munged", "slurmd")]
    names = [f"node{number + 1}" for number in range(nodes)]
    with tempfile.TemporaryDirectory(prefix="deque-slurm-", dir="/tmp") as made, network() as net:
        (folder := Path(made)).chmod(0o755)
        shape = {"cpus": cpus, "memory_mib": memory_mib, "gpus": gpus, "gpu_type": gpu_type}
        text = CONFIGURATION.format(folder=folder, nodes=",".join(names), **shape)
        (folder / "slurm.conf").write_text(text + settings)
        for number in range(gpus):
            (folder / f"gpu{number}").symlink_to(os.devnull)
        (folder / "gres.conf").write_text(f"Name=gpu Type={gpu_type} File={folder}/gpu[0-{gpus - 1}]\n")
        for name in ("state", *(f"spool-{name}" for name in names)):
            (folder / name).mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        with contextlib.ExitStack() as stack:
            cluster = Slurm(stack, net, folder, names)
            files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
            options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
            cluster.start(cluster.login, "munged", programs[0], "--foreground", *options)
            wait_for((folder / "munge.sock").exists, cluster.logs)
            cluster.start_controller()
            for node in cluster.nodes:
                cluster.start(node, node.name, programs[1], "-D", "-N", node.name)
            wait_for(lambda: cluster.call("sinfo", "-hN", "-o", "%t").stdout.split() == ["idle"] * nodes, cluster.logs)
            yield cluster
