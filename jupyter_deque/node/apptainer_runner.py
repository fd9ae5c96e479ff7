"""Runs one container with Apptainer. Standard library only.

It has no daemon. It runs as the user and stays below the keeper, which fences it and holds its memory like any process.
"""

import hashlib
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from jupyter_deque.content.disk import open_plain, why
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.node.accounts import acting_as
from jupyter_deque.node.container_start import CHECK_EVERY_S, Runner
from jupyter_deque.node.engine import INIT, Json, mount_argument
from jupyter_deque.node.folders import remove_tree
from jupyter_deque.node.keeper.processes import TASK_MARKER

_DIGEST = "@sif:"
_REGISTRIES = ("docker://", "oras://", "library://")
"""Its other sources are files, which would be read with our rights."""
_HEAD_BYTES = 32768
"""An image's header and table of contents. They have its own random id, and each part's size and time."""


def exec_arguments(note: Json, binds: list[Json]) -> list[str]:
    """Like the other engines' containers, it gets neither the user's home and variables, nor the host's /tmp."""
    args = ["exec", "--contain", "--ipc", "--cleanenv", "--no-eval", "--workdir", note["scratch"]]
    args += ["--home", note["variables"]["HOME"], "--no-mount", "home,cwd", "--pwd", note["work_dir"]]
    args += ["--nv"] if note["gpu_ids"] else []
    args += [] if note["network"] == "host" else ["--net", "--network", note["network"]]
    args += [f"--bind={device.rpartition(':')[0]}" for device in note["devices"]]
    for bind in binds:
        args += ["--mount", mount_argument(bind)]
    return args


class ApptainerRunner(Runner):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        # Its helpers may be beside it, as in a conda environment that is not active.
        os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{os.path.dirname(self._note['engine'])}"

    def _run(self, changes: str, binds: list[Json]) -> int:
        try:
            image, digest = self._image()
            if self._note["pull_only"]:
                self._report(image_id=digest)
                return 0
            self._report(image_digest=digest)
            os.mkdir(self._note["scratch"], 0o700)
            os.chown(self._note["scratch"], self._account.uid, self._account.gid)
            if self._note["capabilities"]:
                print("[deque] Capabilities have no effect: under Apptainer a job has just your rights.")
            print(changes, end="", flush=True)
            # Our init signals all that it sees, so it must be first in a namespace of its own.
            init = ["--pid", "--no-init", image, "/bin/sh", INIT, f"{self._note['umask']:03o}"]
            return self._attend(self._start(binds, [*init, *self._note["argv"]]))
        except DequeError as error:
            return self._fail(error.message)
        except OSError as error:
            return self._fail(f"The container could not be run: {why(error)}.")

    def open_terminal(self, argv: list[str]) -> int:
        """A second container with the same mounts, since only some installations let a user enter the first."""
        self._take_submitted_code()
        return self._start(self._checked_binds(), [self._image()[0], *argv]).wait()

    def _image(self) -> tuple[str, str]:
        """Its file, and its name with a digest."""
        name, _, wanted = self._note["image"].partition(_DIGEST)
        path = name if name.startswith("/") else self._pulled(name)
        try:
            with acting_as(self._account), open_plain(os.path.realpath(path)) as file:
                digest = hashlib.sha256(file.read(_HEAD_BYTES)).hexdigest()[:32]
        except OSError as error:
            raise Invalid(f"Could not read the image {name}: {why(error)}. It must be on the node.") from None
        if wanted not in ("", digest):
            raise Invalid(f"The image {name} is no longer the one that the job had. Rerun it without --exact.")
        return path, f"{name}{_DIGEST}{digest}"

    def _pulled(self, name: str) -> str:
        path = Path(self._note["images"], f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.sif")
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.parent.chmod(0o711)
            draft = path.with_suffix(f".{self._note['task']}")
            source = name if name.startswith(_REGISTRIES) else f"docker://{name}"
            said = self._show_pull(name, [self._note["engine"], "pull", "--force", str(draft), source])
            if not draft.exists():
                raise Invalid(
                    f"Could not get the image {name}: {said.removeprefix('FATAL:').strip()}. Check its name and tag. "
                    f"If the node has no internet, run `apptainer pull {source}` elsewhere, and name that file."
                )
            draft.chmod(0o644)
            draft.rename(path)
        path.touch()  # those that no job uses are removed
        return str(path)

    def _start(self, binds: list[Json], words: list[str]) -> subprocess.Popen[bytes]:
        note, account, is_own = self._note, self._account, self._account.is_own
        variables = dict(os.environ) if is_own else {"PATH": os.environ["PATH"], "HOME": account.home}
        variables |= {"APPTAINER_TMPDIR": note["scratch"], TASK_MARKER: note["task"]}
        variables |= {f"APPTAINERENV_{name}": text for name, text in note["variables"].items() if name != "HOME"}
        with acting_as(account):  # without FUSE a user can't mount the image, but can unpack it
            unpack = [] if os.access("/dev/fuse", os.W_OK, effective_ids=True) else ["--unsquash"]
        return subprocess.Popen(
            [note["engine"], "--quiet", *exec_arguments(note, binds), *unpack, *words],
            env=variables,
            cwd="/",
            **self._as_the_user(),
        )

    def _attend(self, apptainer: subprocess.Popen[bytes]) -> int:
        """It passes signals on to our init. Sent to all, they would also end the helper that serves the image."""
        told = False
        while True:
            with suppress(subprocess.TimeoutExpired):
                code = apptainer.wait(CHECK_EVERY_S)
                return code if code >= 0 else 128 - code
            if self._must_be_killed():
                apptainer.kill()  # the keeper ends the rest
            elif self._kill_at and not told:
                apptainer.terminate()
                told = True
            elif self._to_warn:
                apptainer.send_signal(signal.SIGUSR1)
                self._to_warn = False

    def remove(self) -> None:
        remove_tree(Path(self._note["scratch"]))
        os.unlink(self._path)


def run() -> None:
    sys.exit(ApptainerRunner(sys.argv[1]).run())


def open_terminal() -> None:
    sys.exit(ApptainerRunner(sys.argv[1]).open_terminal(sys.argv[2:]))


def remove() -> None:
    with suppress(FileNotFoundError):
        ApptainerRunner(sys.argv[1]).remove()
