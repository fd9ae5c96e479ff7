"""Real container engines. Import `engine` into a test module, and keep its tests in one xdist group."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.rig import images
from tests.rig.accounts import account, as_user
from tests.support import need, wait_for

__all__ = ["ENGINES", "account", "as_user", "engine", "running"]

ENGINES = ["docker", "podman", "rootless-podman", "rootless-docker"]
RIG = Path(images.__file__).parent
PROGRAMS = {
    "docker": ["docker", "dockerd", "containerd", "runc", "catatonit"],
    "podman": ["podman", "conmon", "runc", "catatonit"],
    "rootless-podman": ["podman", "conmon", "runc", "catatonit", "newuidmap"],
    "rootless-docker": ["docker", "dockerd", "containerd", "runc", "newuidmap", "rootlesskit", "ip"],
}
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# Nothing can listen on port 0, and loopback is never proxied: only a registry on loopback can be reached.
OFFLINE = {"HTTP_PROXY": "http://127.0.0.1:0", "HTTPS_PROXY": "http://127.0.0.1:0", "NO_PROXY": "localhost"}


def _output(*command, **settings):
    settings = {"stdin": subprocess.DEVNULL, "cwd": "/", "timeout": 200} | settings
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


class Engine:
    """`program`, run as `user` with `env`, reaches this engine. The other program is not on that PATH."""

    image = images.BASE
    user = None

    def __init__(self, name, folder, stack):
        self.name, self.program, self._folder = name, name.removeprefix("rootless-"), folder
        self._registry = images.Registry(folder / "registry")
        stack.callback(self._registry.close)
        self._registry.serve()
        self.missing_image = f"{self._registry.address}/deque-test:missing"

        self._bin = folder / "bin"
        self._bin.mkdir()
        for path in Path("/usr/bin").iterdir():
            if not path.name.startswith(("docker", "podman")):
                (self._bin / path.name).symlink_to(path)
        self.env = {"PATH": str(self._bin)}
        if self.program == "podman":
            registries = folder / "registries.conf"
            registries.write_text(f'[[registry]]\nlocation = "{self._registry.address}"\ninsecure = true\n')
            self.env["CONTAINERS_REGISTRIES_CONF"] = str(registries)
        self._start(stack)
        self._load(self.image)

    def run(self, *args, **settings):
        """The output of an engine command that must succeed."""
        return _output(self.program, *args, env=self.env, **as_user(self.user), **settings)

    def _load(self, name):
        with images.archive(name).open("rb") as archive:
            self.run("load", "-q", stdin=archive)
        return name

    @functools.cached_property
    def notebook_image(self):
        """Like `image`, and its python3 can import ipykernel."""
        return self._load(images.NOTEBOOK)

    def unpulled_image(self):
        """A new image like `image`, which only the registry has."""
        return self._registry.publish()

    @functools.cached_property
    def python(self):
        """The command with which any account can run `-m jupyter_deque`."""
        return [str(images.public_python(self._folder / "venv"))]

    @contextlib.contextmanager
    def another_first_process(self):
        """Defaults under which a container's command is not process 1: the host's is, or the engine's own init."""
        with contextlib.ExitStack() as stack:
            if self.program == "podman":
                path = self._folder / ("containers.conf" if self.user else "state/podman/containers.conf")
                stack.callback(path.write_text, before := path.read_text())
                path.write_text(before.replace("[containers]\n", '[containers]\npidns = "host"\n'))
            else:
                stack.enter_context(self.daemon_stopped())
                self.start_daemon("--init")
                stack.callback(self.stop_daemon)
            yield

    @contextlib.contextmanager
    def running_first(self, line):
        """Within this, each call of the engine's command first runs a shell line, which sees its arguments."""
        (aside := self._folder / "aside").mkdir(exist_ok=True)
        real = (program := self._bin / self.program).rename(aside / self.program)
        try:
            program.write_text(f'#!/bin/sh\n{line}\nexec {real} "$@"\n')
            program.chmod(0o755)
            yield
        finally:
            real.replace(program)

    @contextlib.contextmanager
    def daemon_stopped(self):
        """Docker only. Running containers end with the daemon, as they do by default."""
        self.stop_daemon()
        try:
            yield
        finally:
            self.start_daemon()


class Rootful(Engine):
    def _start(self, stack):
        stack.callback(self._rig, "down")
        self._rig("up", self.program)
        (self._bin / self.program).symlink_to(self._folder / "state/bin" / self.program)
        if self.program == "docker":
            self.env["DOCKER_HOST"] = f"unix://{self._folder}/state/docker.sock"
            self.env["DOCKER_CONFIG"] = str(self._folder / "docker-config")

    def _rig(self, action, *words):
        _output(RIG / "containers", action, self._folder / "state", *words)

    def mounts(self):
        """The table of the mounts that the engine sees."""
        pid = (self._folder / "state" / self.program / "pid").read_text().strip()
        return Path(f"/proc/{pid}/mountinfo").read_text()

    def stop_daemon(self):
        self._rig("stop-daemon")

    def start_daemon(self, *flags):
        self._rig("start-daemon", *flags)


class Rootless(Engine):
    """Its mounts are in its own namespaces and it makes no cgroup, so all of it ends with its account."""

    def _start(self, stack):
        entry = stack.enter_context(account())
        self.user, self._home = entry.pw_name, Path(entry.pw_dir)
        self._runtime = self._home / "run"
        _output("mkdir", "-m", "700", self._runtime, **as_user(self.user))
        self.env |= {"HOME": entry.pw_dir, "USER": self.user, "LOGNAME": self.user}
        self.env["XDG_RUNTIME_DIR"] = str(self._runtime)


class RootlessPodman(Rootless):
    def _start(self, stack):
        super()._start(stack)
        config = shutil.copyfile(RIG / "containers.conf", self._folder / "containers.conf")
        # Without FUSE, Podman would fall back to copying the whole image for each container.
        (storage := self._folder / "storage.conf").write_text('[storage]\ndriver = "overlay"\n')
        variables = OFFLINE | {"PATH": SYSTEM_PATH, "CONTAINERS_CONF": config, "CONTAINERS_STORAGE_CONF": storage}
        exports = " ".join(f"{name}={value}" for name, value in variables.items())
        (self._bin / "podman").write_text(f'#!/bin/sh\nexport {exports}\nexec /usr/bin/podman "$@"\n')
        (self._bin / "podman").chmod(0o755)


class RootlessDocker(Rootless):
    """As in any rootless Docker, the "host" network is the daemon's own. Here it has only loopback."""

    def _start(self, stack):
        super()._start(stack)
        (self._bin / "docker").symlink_to("/usr/bin/docker")
        self.env["DOCKER_HOST"] = f"unix://{self._runtime}/docker.sock"
        (self._folder / "daemon.json").write_text(json.dumps({"bridge": "none", "iptables": False}))
        self._children = []
        stack.callback(self._reap)
        # The namespaces outlive the daemon, so that the registry within them survives a restart.
        # The machine's own /run/docker and /run/containerd, if any, are only links in the copy of /run.
        hold = 'rm -f /run/docker /run/containerd; ip link set lo up; echo $$ >"$0"; exec sleep infinity'
        ready = self._runtime / "namespaces.pid"
        kit = ["rootlesskit", f"--state-dir={self._runtime}/kit", "--copy-up=/etc", "--copy-up=/run"]
        self._spawn(*kit, "--propagation=rslave", "unshare", "--net", "sh", "-ec", hold, ready)
        self._holder = wait_for(lambda: ready.exists() and ready.read_text().strip(), self._log)
        self._registry.serve(need("nsenter"), "--target", self._holder, "--net")
        self.start_daemon()

    def _spawn(self, *command):
        env = self.env | OFFLINE | {"PATH": SYSTEM_PATH, "ROOTLESSKIT_STATE_DIR": f"{self._runtime}/kit"}
        with (self._folder / "dockerd.log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._children.append(subprocess.Popen(command, env=env, cwd="/", **streams, **as_user(self.user)))

    def _log(self):
        return f"rootless Docker:\n{(self._folder / 'dockerd.log').read_text()}"

    def _reap(self):
        for child in reversed(self._children):
            child.kill()
            child.wait()

    def stop_daemon(self):
        self._children[-1].terminate()
        self._children[-1].wait(60)

    def start_daemon(self, *flags):
        def answers():
            assert self._children[-1].poll() is None, self._log()
            with contextlib.suppress(AssertionError):
                return self.run("version")

        enter = ["nsenter", "--target", self._holder, "--user", "--mount", "--net", "--preserve-credentials"]
        self._spawn(*enter, "dockerd", "--rootless", "--config-file", self._folder / "daemon.json", *flags)
        wait_for(answers, self._log)


@contextlib.contextmanager
def running(name):
    """One of ENGINES, with `image` loaded. Nothing of it is left afterwards."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    for program in [*PROGRAMS[name], "docker-registry"]:
        need(shutil.which(program, path=SYSTEM_PATH) or f"/usr/bin/{program}")
    if not name.startswith("rootless-") and not Path("/sys/fs/cgroup/memory").is_dir():
        pytest.skip("needs cgroup v1")
    if name == "docker" and "docker0" in psutil.net_if_stats():
        pytest.skip("needs a machine without a Docker daemon of its own")
    kind = {"rootless-podman": RootlessPodman, "rootless-docker": RootlessDocker}.get(name, Rootful)
    with contextlib.ExitStack() as stack:
        # Not pytest's folder: other accounts must get in, and socket paths must be short.
        folder = Path(tempfile.mkdtemp(prefix="deque-rig-", dir="/tmp"))
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o755)
        yield kind(name, folder, stack)


@pytest.fixture(
    scope="module", params=[ENGINES[0], *(pytest.param(e, marks=pytest.mark.extended) for e in ENGINES[1:])]
)
def engine(request):
    """A test of something in which engines differ names them itself."""
    with running(request.param) as instance:
        yield instance
