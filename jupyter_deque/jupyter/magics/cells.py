"""A cell as a job: its variables going in, its output as it comes, and its variables coming back."""

import codecs
import json
import posixpath
import re
import sys
import tempfile
import threading
import time
import zipfile
from contextlib import suppress
from typing import Any

from IPython.display import DisplayHandle, clear_output, publish_display_data

from jupyter_deque.client import following, submission
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json
from jupyter_deque.client.handles import Job, python_shell
from jupyter_deque.jupyter.magics.needs import names_read
from jupyter_deque.jupyter.magics.tables import job_line
from jupyter_deque.model.errors import Conflict, DequeError, Invalid, NotFound
from jupyter_deque.payload import cell as runner
from jupyter_deque.payload import saves, variables
from jupyter_deque.payload.pieces import Pieces
from jupyter_deque.payload.watch import Watch

MAX_SENT_BYTES = 2**30
SEARCH_S = 10
_DISPLAY = re.compile(rf"{re.escape(runner.MARK)}(\d+-\d+)\] .*\n")


class _Archive(Pieces):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def lacks(self, digest: str) -> bool:
        return digest not in self._archive.NameToInfo

    def add(self, digest: str, data: bytes) -> None:
        self._archive.writestr(digest, data)


def submit_cell(shell: Any, connection: Connection, spec: Json, cell: str) -> Json:
    packing = variables.Packing(shell.user_ns, to_cpu=True, most_bytes=MAX_SENT_BYTES)
    own = set(variables.users_names(shell.user_ns, shell.user_ns_hidden))
    wanted = names_read(shell.transform_cell(cell)) & own
    # What comes back is a new object. So an optimizer must travel with its model, or it would train the old one.
    while wanted:  # and what their functions read, and so on
        packing.add(sorted(wanted))
        wanted = {name for trial in packing.trials.values() for name in trial.uses} & own
        wanted -= packing.trials.keys() | packing.skipped.keys()
    if sent := packing.trials.keys() | packing.skipped.keys():
        others = variables.Packing(shell.user_ns, to_cpu=True, watch=Watch(seconds=SEARCH_S, patience_s=SEARCH_S / 4))
        others.add([*sent, *sorted(own - sent)])
        joined = {name for group in others.groups(with_skipped=True) if sent.intersection(group) for name in group}
        packing.add(sorted(joined - sent - others.skipped.keys()))
        for name in sorted((joined - sent) & others.skipped.keys()):
            warning = f"{name} cannot go along ({others.skipped[name]}), so it will not see what the cell changes."
            print(f"warning: {warning}", file=sys.stderr)
    added = [
        path for path in sys.path if not path.startswith((sys.prefix, sys.base_prefix)) and "-packages" not in path
    ]
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w") as archive:
            submodules = variables.submodules(shell.user_ns.get("In", []))
            manifest = saves.pack(
                packing, _Archive(archive), most_bytes=MAX_SENT_BYTES, cell=cell, path=added, submodules=submodules
            )
            archive.writestr(saves.FILE, json.dumps(manifest))
        if packing.skipped:
            mend = "Nothing was queued. Make or load such a variable inside the cell."
            raise Invalid(f"{variables.summary('Sent', [], packing.skipped)}\n{mend}")
        file.flush()
        key = connection.open("POST", "snapshots", file=file).json()["key"]
    return dict(submission.submit(connection, spec | {"kind": "cell"}, python_shell(), attachment=key))


class CellJob(Job):
    """The handle of a cell that runs in the background, or of a parked kernel."""

    def __init__(self, connection: Connection, info: Json, shell: Any) -> None:
        super().__init__(connection, info)
        self._shell = shell

    def _ipython_display_(self) -> None:
        """One line, which follows the job until it ends."""
        handle: Any = DisplayHandle()
        handle.display(job_line(self.info()), raw=True)

        def follow() -> None:
            with suppress(DequeError):
                while not self._info["ended_at"]:
                    self._info = following.wait_for_end(self._connection, self.id, 2)
                    handle.update(job_line(self._info), raw=True)

        threading.Thread(target=follow, daemon=True).start()

    def collect(self, *, announce: bool = True) -> None:
        """Show its output, wait for its end, and take its variables into this notebook."""
        self._show_wait()
        if self._info["spec"]["kind"] == "cell":
            self._show_output()
        elif not self.ended:
            raise Conflict(f"Job {self.id} has not ended, so it has no variables to collect.")
        job = self.wait().info()
        try:
            self._take_variables(announce)
        except NotFound:
            raise NotFound(f"Job {self.id} saved no variables. {job['reason']}".strip()) from None
        if job["state"] != "succeeded" and job["spec"]["kind"] == "cell":
            raise DequeError(f"Job {self.id} {job['state'].replace('_', ' ')}. {job['reason']}")

    def _show_wait(self) -> None:
        handle: Any = None
        while (job := self.info())["state"] == "pending":
            if handle:
                handle.update(job_line(job), raw=True)
            else:
                handle = DisplayHandle()
                handle.display(job_line(job), raw=True)
            time.sleep(0.3)
        if handle:
            handle.update({"text/plain": ""}, raw=True)

    def _show_output(self) -> None:
        text = ""
        for piece in codecs.iterdecode(following.read_log(self._connection, self.id, follow=True), "utf-8", "replace"):
            text += piece
            while match := _DISPLAY.search(text):
                print(text[: match.start()], end="", flush=True)
                self._show_display(match[1])
                text = text[match.end() :]
            unfinished = text.rfind(runner.MARK, text.rfind("\n") + 1)  # the rest of its line is on its way
            cut = unfinished if unfinished >= 0 else len(text)
            print(text[:cut], end="", flush=True)
            text = text[cut:]
        print(text, end="", flush=True)

    def _route_to(self, file: str) -> str:
        return posixpath.join(f"jobs/{self.id}/outputs", self._info["variables_folder"], file)

    def _show_display(self, name: str) -> None:
        with suppress(NotFound):  # the cell printed such a line itself
            output = self._connection.request("GET", self._route_to(f"{runner.DISPLAYS}/{name}.json"))
            if output.get("clear"):
                clear_output(wait=output["wait"])
            else:
                publish_display_data(**output)

    def _fetch_piece(self, digest: str) -> bytes:
        return b"".join(self._connection.open("GET", self._route_to(f"{saves.PIECES}/{digest}")).chunks())

    def _take_variables(self, announce: bool) -> None:
        with tempfile.TemporaryFile() as file:
            file.writelines(self._connection.open("GET", self._route_to(saves.FILE)).chunks())
            file.seek(0)
            head = saves.read_manifest(file)
            values, skipped = saves.load(head, self._fetch_piece, file)
        self._shell.user_ns.update(values)
        names = variables.in_order(values)
        for name in head.get("deleted", ()):
            self._shell.user_ns.pop(name, None)
        if said := variables.summary("Brought back", names if announce else [], skipped):
            print(said, file=sys.stderr)
