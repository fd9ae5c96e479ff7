"""usage: run_notebook WORK.json. Runs a notebook, logs its output and saves it as it goes.

This needs only jupyter_client, which comes with ipykernel. nbclient and papermill would have to be
installed in each job's environment or image.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import string
import sys
import tempfile
import time
from typing import IO, TYPE_CHECKING, Any

from .executed_notebook import ExecutedNotebook, log
from .reporting import tell_deque
from .stop_signal import WARNING_HOLDS_S

if TYPE_CHECKING:
    from .cell_saves import CellSaves

try:
    from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
    from jupyter_client.manager import KernelManager
except ImportError as error:
    mend = "The image has no ipykernel, which a notebook needs. Add it with --requirements, or use another image."
    if error.name != "jupyter_client":
        mend = f"The image's ipykernel cannot be loaded: {error}"
    tell_deque(failure=mend)
    sys.exit(mend)

Json = dict[str, Any]
KERNEL_START_S = 300  # a large environment on a network disk is slow to import
# IPython's history is one SQLite file in the home folder, which a sweep's kernels would lock or corrupt.
HISTORY_IN_MEMORY = "--HistoryManager.hist_file=:memory:"


class KernelDied(Exception):
    pass


class GivenKernel(KernelManager):
    """Starts the kernel that the submitter's side found, whatever is installed here."""

    given: KernelSpec

    @property
    def kernel_spec(self) -> KernelSpec:
        return self.given

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        argv = [word.replace("{connection_file}", self.connection_file) for word in self.given.argv]
        return [*argv, HISTORY_IN_MEMORY] if any("ipykernel" in word for word in argv) else argv


class Run:
    def __init__(self, work: Json, folder: str, console: IO[bytes]) -> None:
        self.executed = ExecutedNotebook(work["notebook"], os.path.join(os.environ["DEQUE_OUTPUT"], work["name"]))
        self.stopping = False
        self.in_doubt_until = 0.0
        self._console = console
        self._loads_magics = work.get("magics", False)
        self._kernel: Json = work["kernel"]
        self._folder = folder
        self._manager = self._new_manager()
        self._cells = [
            cell
            for cell in self.executed.notebook["cells"]
            if cell["cell_type"] == "code" and cell["source"].strip() and not _tagged(cell, "skip-execution")
        ]
        self._saves: CellSaves | None = None
        if settings := os.environ.pop("DEQUE_RESUME_CELLS", None):
            from . import cell_saves  # which other jobs need not wait for

            self._saves = cell_saves.CellSaves(
                json.loads(settings), self._cells, self.executed, self._run_silently, folder
            )

    def _new_manager(self) -> GivenKernel:
        # Sockets in a private folder: anyone on the node could listen to a loopback port.
        manager = GivenKernel(transport="ipc", ip=f"{self._folder}/k", connection_file=f"{self._folder}/kernel.json")
        manager.given = KernelSpec(argv=self._kernel["argv"], language=self._kernel["language"])
        return manager

    def run(self) -> int:
        cells = self._cells
        total = _authors_count(cells)
        where = "before the first cell"
        self.executed.save(now=True)
        try:
            self._start_kernel()
            self._introduce_kernel()
            first = self._resume()
            done = _authors_count(cells[:first])
            for count, cell in enumerate(cells[first:], first + 1):
                if self.stopping:
                    return 128 + signal.SIGTERM
                if is_authors := not _tagged(cell, "injected-parameters"):
                    where = f"in cell {done + 1} of {total}"
                    tell_deque(progress={"done": done, "total": total, "text": where.removeprefix("in ")})
                    done += 1
                reply = self._execute(cell)
                if reply.get("ename") == "SystemExit" and reply["evalue"] in ("", "0", "None"):
                    break
                if reply["status"] != "ok" and not _tagged(cell, "raises-exception"):
                    error = ": ".join(filter(None, [reply.get("ename", "An error"), reply.get("evalue")]))
                    tell_deque(failure=f"Failed {where}: {error}")
                    code = reply["evalue"] if reply.get("ename") == "SystemExit" else ""
                    return int(code) if code.isdigit() and 0 < int(code) < 256 else 1
                # A cell that returns once the job is being stopped may have left its work half done.
                if self._saves and is_authors and count < len(cells) and not self._is_being_stopped():
                    where = f"while its state was saved after cell {done} of {total}"
                    self._saves.save(count, f"cell {done} of {total}")
            if self._saves and not self._is_being_stopped():
                self._saves.discard()
            tell_deque(progress={"done": total, "total": total, "text": "all cells ran"})
            return 0
        except KernelDied as error:
            if self.stopping:
                log(f"[deque] The job was stopped {where}.\n")
                return 128 + signal.SIGTERM
            self._console.seek(max(os.fstat(self._console.fileno()).st_size - 4000, 0))
            said = self._console.read().decode(errors="replace")
            why = "Its Python has no ipykernel: add that to the environment." if "named ipykernel" in said else error
            log(f"[deque] The kernel died {where}. {why}\n{said}")
            tell_deque(failure=f"The kernel died {where}. {why}".strip())
            return 1
        finally:
            self.executed.save(now=True)
            if self._manager.has_kernel:
                self._manager.shutdown_kernel()

    def _is_being_stopped(self) -> bool:
        """After a warning it waits to see, since the kernel may have had its SIGTERM before us."""
        while not self.stopping and time.monotonic() < self.in_doubt_until:
            time.sleep(0.05)
        return self.stopping

    def _start_kernel(self) -> None:
        own = {name: string.Template(text).safe_substitute(os.environ) for name, text in self._kernel["env"].items()}
        # A kernel's own settings must not widen what the job was given.
        own = {name: text for name, text in own.items() if not name.startswith(("CUDA_VISIBLE", "CUDA_DEVICE_"))}
        try:
            # ipykernel sends what is written to its console as messages too, so the log would have it twice.
            console = self._console if self._kernel["language"].lower() == "python" else None
            self._manager.start_kernel(env=dict(os.environ) | own, stdout=console, stderr=console)
            self._client = self._manager.client()
            self._client.context.rcvhwm = 0  # drop no output when the kernel prints faster than we read
            self._client.start_channels(hb=False)
            self._client.wait_for_ready(timeout=KERNEL_START_S)
        except (OSError, RuntimeError) as error:
            raise KernelDied(f"It was started as {self._kernel['argv'][0]}: {error}.") from None

    def _introduce_kernel(self) -> None:
        if info := self._reply_to(self._client.kernel_info()).get("language_info"):
            self.executed.note(language_info=info)
        if self._loads_magics:
            self._run_silently("%load_ext jupyter_deque")
        if self._saves:
            self._saves.attach()

    def _resume(self) -> int:
        """Returns how many cells need not run again."""
        if not self._saves or not (manifest := self._saves.find()):
            return 0
        try:
            if self._saves.restore(manifest):
                return int(manifest["cells"])
        except KernelDied:
            if self.stopping:
                raise
            self._saves.start_from_the_top(f"The kernel died while it restored the state after {manifest['after']}.")
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)
        self._manager = self._new_manager()
        self._start_kernel()
        self._introduce_kernel()
        return 0

    def _run_silently(self, code: str) -> Json:
        """What cells' threads send meanwhile is kept."""
        request = self._client.execute(code, silent=True, allow_stdin=False, stop_on_error=False)
        while not _ends(message := self._next(self._client.get_iopub_msg), request):
            is_ours = _answers(message, request) and message["msg_type"] in ("error", "display_data")
            if self.executed.has_begun and message["msg_type"] != "status" and not is_ours:
                self.executed.take(message)
        return self._reply_to(request)

    def _execute(self, cell: Json) -> Json:
        request = self._client.execute(cell["source"], allow_stdin=False, stop_on_error=False)
        self.executed.begin(cell, request)
        while not _ends(message := self._next(self._client.get_iopub_msg), request):
            if message["msg_type"] != "status":
                self.executed.take(message)
        self.executed.end_cell()
        reply = self._reply_to(request)
        for update in self.executed.widgets.updates():  # so that the next cell finds it in `outputs`
            self._client.shell_channel.send(self._client.session.msg("comm_msg", update))
        return reply

    def _reply_to(self, request: str) -> Json:
        while not _answers(reply := self._next(self._client.get_shell_msg), request):
            continue
        return dict(reply["content"])

    def _next(self, receive: Any) -> Json:
        while True:
            self.executed.save()
            try:
                return dict(receive(timeout=0.1))
            except queue.Empty:
                if self.stopping:
                    self.executed.save(now=True)
                if not self._manager.is_alive():
                    raise KernelDied from None


def _answers(message: Json, request: str) -> bool:
    return bool(message["parent_header"].get("msg_id") == request)


def _ends(message: Json, request: str) -> bool:
    is_idle = message["msg_type"] == "status" and message["content"]["execution_state"] == "idle"
    return is_idle and _answers(message, request)


def _tagged(cell: Json, tag: str) -> bool:
    return tag in cell["metadata"].get("tags", [])


def _authors_count(cells: list[Json]) -> int:
    """Cells are counted as their author has them."""
    return sum(not _tagged(cell, "injected-parameters") for cell in cells)


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        work = json.load(file)
    if "argv" not in work["kernel"]:  # one of the image's or the environment's own
        name = work["kernel"]["name"]
        if name not in (known := KernelSpecManager().find_kernel_specs()):
            tell_deque(failure=f'There is no kernel "{name}" where the job runs. There are: {", ".join(known)}.')
            sys.exit(1)
        spec = KernelSpecManager().get_kernel_spec(name)
        argv = [word.replace("{resource_dir}", spec.resource_dir).replace("{prefix}", sys.prefix) for word in spec.argv]
        work["kernel"] = spec.to_dict() | {"argv": argv}
        work["notebook"]["metadata"]["kernelspec"] = {
            "name": name,
            "display_name": spec.display_name,
            "language": spec.language,
        }
    # A socket's path must be short, which TMPDIR may not be.
    with (
        tempfile.TemporaryDirectory(prefix="deque-", dir="/tmp") as folder,
        open(f"{folder}/out", "a+b") as console,
    ):
        run = Run(work, folder, console)
        # The kernel gets SIGTERM too. We stay to save what it prints during its grace.
        signal.signal(signal.SIGTERM, lambda *_: setattr(run, "stopping", True))
        signal.signal(signal.SIGCONT, lambda *_: setattr(run, "in_doubt_until", time.monotonic() + WARNING_HOLDS_S))
        sys.exit(run.run())
