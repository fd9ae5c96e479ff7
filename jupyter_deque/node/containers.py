"""Readies a task's container, and sees to it that none is left behind."""

import asyncio
import dataclasses
import json
import secrets
import shutil
import signal
import tempfile
import time
from collections.abc import Collection
from pathlib import Path
from subprocess import DEVNULL

from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid
from jupyter_deque.node.accounts import Account
from jupyter_deque.node.engine import container_name
from jupyter_deque.node.job_folder import JobFolder
from jupyter_deque.node.keeper.processes import TASK_MARKER
from jupyter_deque.node.keepers import small_python
from jupyter_deque.protocol.tasks import Bind, Launch

ENGINES = ("docker", "podman", "apptainer")


class Containers:
    """Each container has a note here from before it is made until it is known to be gone."""

    def __init__(self, home: Path, engine: str, network: str) -> None:
        self._notes, self._images = home / "containers", home / "images"
        self._engine, self._network = engine, network
        self.has_answered = False
        self._notes.mkdir(0o700, exist_ok=True)

    def _find_engine(self) -> str | None:
        return next(filter(None, map(shutil.which, [self._engine] if self._engine else ENGINES)), None)

    def missing_engine(self) -> str | None:
        """What an image would need here, if the machine lacks it."""
        return None if self._find_engine() else self._engine or "Docker, Podman or Apptainer"

    def engine(self) -> str:
        if program := self._find_engine():
            return program
        raise Invalid(
            f"An image needs {self.missing_engine()}, which is not on Deque's PATH on the node. "
            "Install it and restart Deque there, or run without an image."
        )

    @property
    def is_apptainer(self) -> bool:
        return Path(self._find_engine() or "").name == "apptainer"

    def _runner(self, action: str, task: str, *, apptainer: bool) -> list[str]:
        module = "apptainer_runner" if apptainer else "container_runner"
        return [*small_python(f"jupyter_deque.node.{module}", action), str(self._notes / task)]

    def terminal(self, task: str) -> list[str]:
        """What comes before a command that is to run beside the task's."""
        if self.is_apptainer:
            return self._runner("open_terminal", task, apptainer=True)
        return [self.engine(), "exec", container_name(task)]

    def prepare(self, task: str, launch: Launch, account: Account, folder: JobFolder, extra: Json) -> list[str]:
        """Writes the note, and returns the command that runs the container.

        The user's paths are left to that command, since one of them may hang.
        """
        container = launch.container
        assert container
        own = {
            "HOME": container.home or str(folder.home),
            "USER": account.name,
            "LOGNAME": account.name,
            TASK_MARKER: task,
        }
        if launch.warning:  # for the container's first process, which sends it
            own["DEQUE_WARNING_SIGNAL"] = str(signal.Signals[f"SIG{launch.warning[0]}"].value)
        if self.is_apptainer:  # it names the user by itself
            binds = container.binds
            scratch = f"{tempfile.gettempdir()}/deque-container-{secrets.token_hex(8)}"
            extra = extra | {"images": str(self._images), "scratch": scratch}
        elif container.image.startswith("/"):
            raise Invalid(f"{container.image} is a file, which only Apptainer runs. This node has {self.engine()}.")
        else:
            binds = [*container.binds, *([] if container.pull_only else _name_the_user(account, folder))]
        note = container.model_dump() | {
            "engine": self.engine(),
            "network": self._network,
            "task": task,
            "argv": launch.argv,
            "work_dir": launch.work_dir,
            "umask": launch.umask,
            "binds": [bind.model_dump() for bind in binds],
            "variables": container.variables | own,
            "account": dataclasses.asdict(account) | {"groups": account.group_ids()},
            "grace_s": launch.grace_s,
            **launch.model_dump(include={"output", "parks", "fingerprints", "copied"}),
            "changes": launch.code and f"{launch.code['scratch']}/container.json",
            **extra,
        }
        (self._notes / task).write_text(json.dumps(note))
        return self._runner("run", task, apptainer=self.is_apptainer)

    def has(self, task: str) -> bool:
        return (self._notes / task).exists()

    async def remove(self, task: str) -> None:
        """If the engine doesn't answer, the note stays for `tidy`."""
        if self.has(task):
            command = self._runner("remove", task, apptainer="scratch" in json.loads((self._notes / task).read_text()))
            await (await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=DEVNULL)).wait()

    async def tidy(self, in_use: Collection[str], unused_s: float) -> None:
        for image in list(self._images.glob("*")):  # Apptainer's. A running job keeps its own open
            if image.stat().st_mtime < time.time() - unused_s:
                await asyncio.to_thread(image.unlink)
        for task in [note.name for note in self._notes.iterdir() if note.name not in in_use]:
            await self.remove(task)


def _name_the_user(account: Account, folder: JobFolder) -> list[Bind]:
    """Programs that look up their own uid fail on one that the image doesn't know."""
    if account.uid == 0:
        return []
    files = {
        "passwd": f"root:x:0:0::/root:/bin/sh\n{account.name}:x:{account.uid}:{account.gid}::{folder.home}:/bin/sh\n"
        "nobody:x:65534:65534::/:/bin/false\n",
        "group": f"root:x:0:\n{account.name}:x:{account.gid}:\nnogroup:x:65534:\n",
    }
    for name, text in files.items():
        (folder.path / name).write_text(text)
        (folder.path / name).chmod(0o644)
    return [Bind(source=str(folder.path / name), target=f"/etc/{name}", read_only=True) for name in files]
