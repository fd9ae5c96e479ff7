"""Runs one container with Docker or Podman, and removes it."""

from __future__ import annotations

import errno
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from jupyter_deque.model.out_of_memory import out_of_memory
from jupyter_deque.node import engine as engines
from jupyter_deque.node.accounts import account_of_uid
from jupyter_deque.node.container_start import CHECK_EVERY_S, Runner
from jupyter_deque.node.engine import Engine, EngineError, Json, container_name, create_arguments
from jupyter_deque.node.keeper import processes
from jupyter_deque.node.keeper.cgroups import Cgroup, cgroup_of
from jupyter_deque.node.pinned_mounts import PinnedMounts

NOTING_PATIENCE_S = 5


def _needs_pinning(bind: Json) -> bool:
    """Whether a rule confines it. Unless we are root, jobs have our own account, and so the engine's rights anyway."""
    return os.geteuid() == 0 and (bind.get("rule") or {}).get("roots") is not None


def _oom_kills() -> int:
    with open("/proc/vmstat") as counters:
        return sum(int(line.split()[1]) for line in counters if line.startswith("oom_kill "))


class EngineRunner(Runner):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._engine = Engine(self._note["engine"])
        self._name = container_name(self._note["task"])
        self._pins: PinnedMounts | None = None
        self._out_of_memory = False
        self._cgroup: Cgroup | None = None
        self._peak_bytes = 0

    def _run(self, changes: str, binds: list[Json]) -> int:
        try:
            engine = self._engine.describe()
        except (EngineError, ValueError, KeyError) as error:
            os.unlink(self._path)
            return self._fail(f"The container engine does not answer ({error}). Start it, then run the job again.")
        if self._note["pull_only"]:
            os.unlink(self._path)
            return self._pull()
        try:
            binds = [self._pinned(bind, engine) if _needs_pinning(bind) else bind for bind in binds]
            self._id = self._engine(*create_arguments(self._note | {"binds": binds}, engine))
            print(changes, end="", flush=True)
            return 128 + signal.SIGTERM if self._kill_at else self._attend(engine)
        except EngineError as error:
            return self._fail(f"The container could not be run: {error}.")
        finally:
            self.remove()

    def _open_pins(self, engine: Json) -> PinnedMounts:
        if not self._pins:
            self._pins = PinnedMounts(self._note["task"], self._engine.open_mount_namespace(podman=engine["podman"]))
        return self._pins

    def _pinned(self, bind: Json, engine: Json) -> Json:
        reacher = account_of_uid(os.geteuid()) if bind["rule"]["vouched"] else self._account
        try:
            return bind | {"source": self._open_pins(engine).pin(bind["source"], reacher)}
        except OSError as error:
            mend = ". Deque needs the right to mount, CAP_SYS_ADMIN, here" if error.errno == errno.EPERM else ""
            raise EngineError(f"{bind['source']} cannot be mounted: {error.strerror}{mend}") from None

    def _pull(self) -> int:
        image = self._note["image"]
        inspect = ("image", "inspect", "--format", "{{.Id}}", image)
        with suppress(EngineError):
            self._report(image_id=self._engine(*inspect))
            return 0
        said = self._show_pull(image, [self._engine.program, "pull", image])
        try:
            self._report(image_id=self._engine(*inspect))
        except EngineError:
            return self._fail(f"Could not get the image {image}: {said}. Check its name and tag.")
        return 0

    def _attend(self, engine: Json) -> int:
        if engines.wants_locked_memory(self._note) and not engines.can_lift_limits(engine):
            print("[deque] IPC_LOCK has no effect: this engine cannot lift the limit on locked memory.", flush=True)
        oom_kills = _oom_kills()
        client = subprocess.Popen([self._engine.program, "start", "--attach", self._name])
        (noting := threading.Thread(target=self._note_image, daemon=True)).start()
        while True:
            self._watch(client, engine)
            try:
                state = json.loads(self._engine("inspect", "--format", "{{json .State}}", self._name))
            except EngineError as error:
                return self._fail(f"The container engine stopped while the job ran ({error}).")
            if not state["Running"]:
                break
            # The engine restarted and kept the container, but our line to it broke.
            client = subprocess.Popen([self._engine.program, "attach", "--no-stdin", "--sig-proxy=false", self._name])
        noting.join(NOTING_PATIENCE_S)
        code = int(state["ExitCode"])
        # Podman doesn't always know of a kill for memory, but the kernel counts them.
        unexplained = engine["podman"] and code == 137 and not self._kill_at and _oom_kills() > oom_kills
        if self._out_of_memory or (code and state.get("OOMKilled")) or unexplained:
            limit_bytes = self._note["memory_bytes"]
            self._fail(out_of_memory(limit_bytes, None if limit_bytes else self._peak_bytes))
        elif state.get("Error") or state.get("Status") in ("created", "configured"):
            return self._fail(f"The container could not start. {state.get('Error') or 'Its log says why.'}")
        return code

    def _note_image(self) -> None:
        """By its registry's digest, which other nodes can pull. One that was built here has only its id."""
        with suppress(EngineError, ValueError):
            image_id = self._engine("inspect", "--format", "{{.Image}}", self._name)
            digests = json.loads(self._engine("image", "inspect", "--format", "{{json .RepoDigests}}", image_id))
            self._report(image_digest=min(digests or [image_id]))

    def _pids(self) -> set[int]:
        return processes.remains(self._note["task"], "", since=processes.identity(os.getpid()))

    def _note_peak(self, engine: Json) -> None:
        """As it runs, since the engine removes its cgroup at its end."""
        if not self._cgroup and "memory" in engine["limits"] and cgroup_of("self"):
            found = filter(None, map(cgroup_of, self._pids()))
            self._cgroup = next((cgroup for cgroup in found if self._id in cgroup.path), None)
        if self._cgroup:
            self._peak_bytes = max(self._peak_bytes, self._cgroup.peak_memory_bytes())

    def _watch(self, client: subprocess.Popen[bytes], engine: Json) -> None:
        told = False
        while True:
            with suppress(subprocess.TimeoutExpired):
                client.wait(CHECK_EVERY_S)
                return
            self._note_peak(engine)
            if self._note["memory_bytes"] and "memory" not in engine["limits"]:
                used = sum(map(processes.own_bytes, self._pids()))
                self._out_of_memory = self._out_of_memory or used > self._note["memory_bytes"]
            with suppress(EngineError):  # it may not run yet, or no longer
                if self._out_of_memory or self._must_be_killed():
                    self._engine("kill", self._name)
                elif self._kill_at and not told:
                    self._engine("kill", "--signal", "TERM", self._name)
                    told = True
                elif self._to_warn:
                    self._engine("kill", "--signal", "USR1", self._name)
                    self._to_warn = False

    def remove(self) -> None:
        with suppress(EngineError):
            self._engine("kill", self._name)  # Podman's `rm --force` would give it ten more seconds
        with suppress(EngineError):
            self._engine("rm", "--force", "--volumes", self._name)
        with suppress(EngineError, OSError, ValueError, KeyError):
            if any(map(_needs_pinning, self._note["binds"])):
                (self._pins or self._open_pins(self._engine.describe())).release()
            if not self._engine("ps", "--all", "--quiet", "--filter", f"label=deque.task={self._note['task']}"):
                os.unlink(self._path)


def run() -> None:
    sys.exit(EngineRunner(sys.argv[1]).run())


def remove() -> None:
    with suppress(FileNotFoundError):
        EngineRunner(sys.argv[1]).remove()
