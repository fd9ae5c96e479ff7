"""What running a container takes under any engine. Standard library only.

A runner works from the container's note, and to the keeper it is the job's process.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from jupyter_deque.content.disk import open_plain, why
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.source_files import MIRROR_VARIABLES
from jupyter_deque.node.accounts import Account, acting_as
from jupyter_deque.node.engine import Json, last_words
from jupyter_deque.node.keeper import processes
from jupyter_deque.node.keeper.saving import is_saving
from jupyter_deque.node.keeper.spawn import changes_in_words
from jupyter_deque.node.mounts import check_bind

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import Bind

EXIT_NOT_RUN = 125
CHECK_EVERY_S = 0.25


def _as_bind(fields: Json) -> Bind:
    """With the model's fields, but without its library."""
    return cast("Bind", SimpleNamespace(**fields | {"rule": fields["rule"] and SimpleNamespace(**fields["rule"])}))


class Runner(ABC):
    def __init__(self, path: str) -> None:
        with open(path) as file:
            self._note: Json = json.load(file)
        self._path = path
        ids = self._note["account"]
        self._account = Account(name=ids["name"], uid=ids["uid"], gid=ids["gid"], home=ids["home"])
        self._kill_at: float | None = None
        self._to_warn = False
        self._watcher: subprocess.Popen[bytes] | None = None

    def run(self) -> int:
        try:  # before SIGTERM has a handler, which would never run while a path hangs
            self._take_submitted_code()
            changes, binds = self._prepare_output(), self._checked_binds()
            self._start_watcher()
        except DequeError as error:
            os.unlink(self._path)
            return self._fail(error.message)
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_to_warn", True))
        return self._run(changes, binds)

    @abstractmethod
    def _run(self, changes: str, binds: list[Json]) -> int: ...

    def _take_submitted_code(self) -> None:
        """The user could have written that note, so its mounts are judged as their folder's own is."""
        note = self._note
        if not note.get("changes"):
            return
        try:
            with acting_as(self._account), open_plain(note["changes"]) as file:
                changes = json.load(file)
            like = next(bind for bind in note["binds"] if bind["implied"] and bind["target"] == note["work_dir"])
            for source, target, is_read_only in changes["binds"]:
                read_only = like["read_only"] or bool(is_read_only)
                note["binds"].append(like | {"source": str(source), "target": str(target), "read_only": read_only})
            if variables := changes["variables"]:
                note["variables"] |= {name: str(variables[name]) for name in MIRROR_VARIABLES}
            note["work_dir"], note["argv"] = str(changes["work_dir"]), list(map(str, changes["argv"]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Invalid(f"Could not mount its code as submitted: {why(error)}.") from None

    def _prepare_output(self) -> str:
        """Returns what the log must say of code that has changed."""
        note = self._note
        try:
            with acting_as(self._account):
                os.makedirs(note["output"], exist_ok=True)
                return changes_in_words(note["fingerprints"], note["copied"])
        except OSError as error:
            raise Invalid(f"Could not create the output folder {note['output']}: {error.strerror}.") from None

    def _checked_binds(self) -> list[Json]:
        binds = {}
        for bind in self._note["binds"]:
            try:
                binds[bind["target"]] = bind | {"source": check_bind(self._account, _as_bind(bind), create=True)}
            except DequeError:
                if not bind["optional"]:
                    raise
        return list(binds.values())

    def _as_the_user(self) -> dict[str, Any]:
        """Settings for a child."""
        ids = self._note["account"]
        return {} if self._account.is_own else {"user": ids["uid"], "group": ids["gid"], "extra_groups": ids["groups"]}

    def _start_watcher(self) -> None:
        """With the task's marker, so that the keeper ends it, and in a session that has nothing of ours."""
        if not (command := self._note.get("watcher")):
            return
        self._line, theirs = socket.socketpair()
        with theirs:
            self._watcher = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                env={processes.TASK_MARKER: self._note["task"]},
                start_new_session=True,
                umask=self._note["umask"],
                **self._as_the_user(),
            )
        if not self._line.recv(1):
            raise Invalid("Could not watch the files of its version. Its log says why.")

    def _stop(self, *_: object) -> None:
        if self._note["pull_only"]:
            os.killpg(0, signal.SIGKILL)
        self._kill_at = self._kill_at or processes.now() + self._note["grace_s"]

    def _must_be_killed(self) -> bool:
        """Once its watcher has gone, or its grace is over."""
        if self._watcher and self._watcher.poll() is not None:
            return True
        if not self._kill_at or processes.now() < self._kill_at:
            return False
        return not (self._note["parks"] and is_saving(self._note["reports"]))  # the keeper bounds that

    def _show_pull(self, image: str, command: list[str]) -> str:
        """Returns the command's last words."""
        print(f"[deque] Pulling {image}.", flush=True)
        said = ""
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as pull:
            for line in pull.stdout or ():
                print(line, end="", flush=True)
                said = (said + line)[-2000:]
        return last_words(said)

    def _report(self, **entry: str) -> None:
        with suppress(OSError), open(os.open(self._note["reports"], os.O_WRONLY | os.O_APPEND), "w") as file:
            file.write(f"\n{json.dumps(entry)}\n")

    def _fail(self, sentence: str) -> int:
        print(f"[deque] {sentence}", flush=True)
        self._report(failure=sentence)
        return EXIT_NOT_RUN
