"""Keeps a kernel in a job: relays its messages to the tunnel, restarts it, says when it is busy, and readies it
for a suspension.
"""

from __future__ import annotations

import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import own_gpus, r_kernel
from .children import give_up
from .kernel_masking import OutputMasker
from .link import Link
from .listening import listen
from .masking import masked, own_secrets
from .messaging import CHANNELS, Frames, Json
from .reporting import tell_deque

WORK = ("execute_request", "comm_msg", "comm_open")  # a tab that only asks about the kernel is no activity
SESSION = "deque-host"
BETWEEN_CELLS = "deque-host-between-cells"
"""The session of R's saves between cells, which nobody waits for."""
OUTPUT = ("stream", "display_data", "update_display_data", "clear_output", "comm_msg")
INTERRUPTED_WITHIN_S = 5
MAX_HELD_BYTES = 128 * 2**20
"""Of what waits for Jupyter. A kernel cannot be made to wait, so past this its output is left out."""


class Host:
    def __init__(self, python: str) -> None:
        """`--r`, in place of a Python, stands for R."""
        self._r = r_kernel.RKernel() if python == "--r" else None
        self._r_stage, self._r_saved_bytes = "running", 0
        self._python, self._folder = python, os.environ["DEQUE_SOCKETS"]
        self._key = os.urandom(16).hex().encode()
        self._switches = listen("switch")
        own_gpus.prepare()
        self._link, self._listener = Link(), listen("kernel")
        self._takes_cells = True
        """False from a hold until the gateway has heard of its end. The gateway sends again what was not taken."""
        self._is_held = self._has_told = False
        self._holds = 0
        self._asker: socket.socket | None = None  # the node, while it waits for an answer
        self._answer_when: Callable[[], bool] = lambda: True
        self._sockets: dict[str, Any] = {}
        self._stopping = False
        self._cut_short: Json | None = None  # the last request whose output was
        self._masker = OutputMasker() if own_secrets() else None
        self._start_kernel()

    def _start_kernel(self) -> None:
        ports = {f"{name}_port": number for number, name in enumerate((*CHANNELS, "hb"), 1)}
        info = {"transport": "ipc", "ip": f"{self._folder}/k", "key": self._key.decode(), **ports}
        with open(connection_file := f"{self._folder}/kernel.json", "w") as file:
            json.dump(info | {"signature_scheme": "hmac-sha256"}, file)
        start = os.path.join(os.path.dirname(__file__), "start.py")
        command = [self._python, start, "kernel_start", "-f", connection_file]
        if self._r:
            command = [shutil.which("R") or give_up(r_kernel.NO_R), *self._r.arguments(), connection_file]
        self._kernel = subprocess.Popen(command, start_new_session=True)
        import zmq  # only now, so that it loads while the kernel does

        for old in self._sockets.values():
            old.close()
        for name in CHANNELS:
            self._sockets[name] = zmq.Context.instance().socket(zmq.SUB if name == "iopub" else zmq.DEALER)
            channel = self._sockets[name]
            channel.reconnect_ivl = 10
            channel.rcvhwm = 0
            channel.sndhwm = 0
            channel.linger = 0
            if name == "iopub":
                channel.subscribe(b"")
            else:
                channel.identity = b"host"  # a request for input goes to the identity that sent the cell
            channel.connect(f"ipc://{self._folder}/k-{ports[f'{name}_port']}")
        # Until the kernel's first broadcast arrives, its output could be lost, so requests are kept back.
        self._kept_back: list[tuple[str, Frames]] | None = []
        self._busy_with: set[str] = set()
        self._cells: set[str] = set()  # taken, and yet to be answered
        self._is_saving = False
        self._ask_if_ready()
        tell_deque(busy=True)

    def _ask_if_ready(self) -> None:
        self._sockets["shell"].send_multipart(Frames.new("kernel_info_request", {}, SESSION).signed(self._key))

    def _end_kernel(self, patience_s: float) -> None:
        request = Frames.new("shutdown_request", {"restart": False}, SESSION)
        self._sockets["control"].send_multipart(request.signed(self._key))
        try:
            self._kernel.wait(patience_s)
        except subprocess.TimeoutExpired:
            os.killpg(self._kernel.pid, signal.SIGKILL)
            self._kernel.wait()
        if self._r:
            self._r.discard()

    def _save(self) -> None:
        self._run_silently(self._r.saving() if self._r else "get_ipython().deque_save()", SESSION)
        self._is_saving = True

    def _run_silently(self, code: str, session: str) -> None:
        content = {"code": code, "silent": True, "store_history": False, "stop_on_error": False}
        self._sockets["shell"].send_multipart(Frames.new("execute_request", content, session).signed(self._key))

    def _send(self, channel: str, request: Frames) -> None:
        """R's save waits right behind each cell, since all of a notebook's cells may be sent at once."""
        if not self._r or request.kind != "execute_request":
            self._sockets[channel].send_multipart(request.signed(self._key))
            return
        code = self._r.in_place_of(cell := (content := request.content)["code"])
        self._sockets[channel].send_multipart(request.with_content(content | {"code": code}).signed(self._key))
        if code == cell and not content.get("silent"):
            self._run_silently(self._r.saving_between_cells(), BETWEEN_CELLS)

    def _stop_r(self, r: r_kernel.RKernel) -> None:
        """SIGTERM would end R at once, so only we have had it. Each call takes the next step that it can."""
        if self._is_saving:
            if (size := r.saved_bytes) != self._r_saved_bytes:
                self._r_saved_bytes = size
                tell_deque(saving=size)
        elif self._kept_back is not None or self._r_stage == "saving":
            os.killpg(self._kernel.pid, signal.SIGKILL)
            self._kernel.wait()
        elif not self._busy_with:
            self._r_stage = "saving"
            self._save()
        elif self._r_stage == "running":
            self._r_stage = "interrupted"
            os.killpg(self._kernel.pid, signal.SIGINT)

    def run(self) -> int:
        import zmq

        # The kernel gets SIGTERM too, and parks its variables. We stay until it has.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stopping", True))
        while self._kernel.poll() is None:
            poller = zmq.Poller()
            poller.register(self._listener.fileno(), zmq.POLLIN)
            poller.register(self._switches.fileno(), zmq.POLLIN)
            for channel in self._sockets.values():
                poller.register(channel, zmq.POLLIN)
            if tunnel := self._link.socket:
                poller.register(tunnel.fileno(), zmq.POLLIN | (zmq.POLLOUT if self._link.has_output else 0))
            ready = dict(poller.poll(200))
            if tunnel and tunnel.fileno() in ready and not self._hear_tunnel():
                break
            if self._listener.fileno() in ready:
                self._link.attach(self._listener.accept()[0])
                self._link.send_json("in_copy", "DEQUE_TAKES_EDITS" in os.environ)
            if not all(self._hear_kernel(name) for name in CHANNELS if self._sockets[name] in ready):
                break
            if self._switches.fileno() in ready:
                self._hear_node(self._switches.accept()[0])
            if self._asker and self._answer_when():
                self._answer(b"1")
            if self._r and self._stopping:
                self._stop_r(self._r)
            elif self._r and not (self._cells or self._is_held) and self._kept_back is None and self._r.is_save_due:
                self._run_silently(self._r.saving_between_cells(), BETWEEN_CELLS)
        else:
            if self._stopping or self._kernel.returncode:
                if self._kept_back is None:  # one that never started has said why
                    tell_deque(failure=f"The kernel died, with exit code {self._kernel.returncode}.")
                elif self._r and not self._stopping:
                    tell_deque(failure=r_kernel.NO_R)
                self._link.finish(1)
                return 128 + signal.SIGTERM if self._stopping else 1
            if self._r:  # after `quit()`
                self._r.discard()
        self._link.finish(10)
        return 0

    def _hear_node(self, connection: socket.socket) -> None:
        self._answer(b"0")
        self._asker, self._answer_when = connection, lambda: True
        connection.settimeout(1)
        try:
            request = json.loads(connection.recv(1000))
        except (OSError, ValueError):
            return
        is_busy = bool(self._busy_with or self._cells) or self._kept_back is not None
        if request.get("hold") and request["only_if_idle"] and is_busy:
            self._answer(b"0")
        elif request.get("hold"):
            self._hold(interrupt=request["interrupt"] and is_busy and self._kept_back is None)
        elif request.get("park") and not is_busy:
            self._save()
            self._answer_when = lambda: not self._is_saving
        elif request.get("go_on") and self._is_held:
            self._tell_of_hold()
            with suppress(FileNotFoundError):
                os.unlink(f"{self._folder}/at-limit")
            self._is_held = False
            self._link.send("resumed", b"%d" % self._holds)

    def _hold(self, *, interrupt: bool) -> None:
        """We are about to be frozen. The gateway hears of that first, and of all that the kernel has said."""
        give_up_at = time.monotonic() + INTERRUPTED_WITHIN_S
        if interrupt:
            self._link.send("at_limit")
            open(f"{self._folder}/at-limit", "w").close()  # so that the cell fails, even if it hears no signal
            os.killpg(self._kernel.pid, signal.SIGINT)
        self._holds += 1
        self._is_held = True
        self._takes_cells = self._has_told = False

        def is_ready() -> bool:
            is_late = time.monotonic() > give_up_at
            if interrupt and (self._busy_with or self._cells) and not is_late:
                return False
            self._tell_of_hold()
            return is_late or not self._link.has_output

        self._answer_when = is_ready

    def _tell_of_hold(self) -> None:
        if not self._has_told:
            self._has_told = True
            self._link.send_json("suspended", sorted(self._cells))

    def _answer(self, answer: bytes) -> None:
        if self._asker:
            with self._asker, suppress(OSError):
                self._asker.send(answer)
        self._asker = None

    def _hear_tunnel(self) -> bool:
        """False when the job should end."""
        self._link.flush()
        for kind, parts in self._link.receive():
            if kind == "interrupt" and self._kept_back is None:
                os.killpg(self._kernel.pid, signal.SIGINT)
            elif kind in ("restart", "shutdown"):
                self._end_kernel(1)
                if kind == "shutdown" or self._stopping:
                    return False
                self._start_kernel()
            elif kind == "edit":
                self._edit(os.fsdecode(parts[0]), parts[1] if parts[1:] else None)
            elif kind == "go_on":
                self._takes_cells = int(parts[0]) == self._holds  # an answer to an earlier hold can come late
            elif kind in CHANNELS:
                self._take(kind, Frames(parts))
        return True

    def _edit(self, name: str, content: bytes | None) -> None:
        """To our copy of the user's folder. Python would take bytecode of the same second for the new text's."""
        path = Path(name)
        try:
            for compiled in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
                compiled.unlink()
            if content is None:
                path.unlink(missing_ok=True)
            elif not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        except OSError as error:
            self._link.send("edit_failed", f"Not copied: your edit to {name!a}. {error.strerror}.".encode())

    def _take(self, channel: str, request: Frames) -> None:
        if request.kind == "execute_request":
            if not self._takes_cells:
                return
            self._cells.add(request.header["msg_id"])
        if self._kept_back is not None:
            self._kept_back.append((channel, request))
        elif not self._stopping:
            self._send(channel, request)

    def _hear_kernel(self, channel: str) -> bool:
        """False when the job should end."""
        for _ in range(100):  # and then the tunnel has its turn
            if not self._sockets[channel].poll(0):
                break
            message = Frames(self._sockets[channel].recv_multipart())
            parent = message.parent
            if self._r and parent.get("session") == BETWEEN_CELLS:
                if message.kind == "execute_reply" and message.content["status"] != "ok":
                    self._r.note_unsaved()  # the cell before it has failed
                continue
            if parent.get("session") == SESSION or message.kind == "iopub_welcome":
                self._is_saving = self._is_saving and message.kind != "execute_reply"
                if self._r and message.kind == "execute_reply" and message.content["status"] == "aborted":
                    self._save()  # IRkernel drops what arrives just as a cell fails
                self._note_readiness(channel, message)
                continue
            if message.kind in OUTPUT and self._link.kept_bytes > MAX_HELD_BYTES:
                self._leave_out(message)
                continue
            self._relay(channel, message)
            if message.kind == "execute_reply":
                self._cells.discard(parent["msg_id"])
            if message.kind == "status" and parent.get("msg_type") in WORK:
                if is_busy := message.content["execution_state"] == "busy":
                    self._busy_with.add(parent["msg_id"])
                else:
                    self._busy_with.discard(parent["msg_id"])
                tell_deque(busy=bool(self._busy_with), active_at=time.time())
                if not is_busy and os.path.exists(f"{self._folder}/parked"):  # by `%deque park`
                    if self._sockets["shell"].poll(200):
                        self._relay("shell", Frames(self._sockets["shell"].recv_multipart()))
                    self._link.send("parked")
                    os.killpg(self._kernel.pid, signal.SIGKILL)
                    return False
                if not is_busy and os.path.exists(mark := f"{self._folder}/suspend"):  # by `%deque suspend`
                    os.unlink(mark)
                    self._link.send("asks_to_suspend")
        return True

    def _relay(self, channel: str, message: Frames) -> None:
        for one in self._masker.feed(channel, message) if self._masker else [message]:
            self._link.send(channel, *one.parts)

    def _leave_out(self, output: Frames) -> None:
        if output.parent != self._cut_short:
            self._cut_short = output.parent
            text = f"\n[deque] Some output is left out, since {MAX_HELD_BYTES // 2**20} MiB were waiting for Jupyter.\n"
            notice = output.followed_by("stream", {"name": "stderr", "text": text})
            self._link.send("iopub", *notice.parts)

    def _note_readiness(self, channel: str, message: Frames) -> None:
        if self._kept_back is None:
            return
        if channel == "shell":
            self._ask_if_ready()
        elif message.kind == "status":
            if os.path.exists(notice := f"{self._folder}/notice"):
                with open(notice, encoding="utf-8", errors="replace") as file:
                    self._link.send("notice", masked(file.read()).encode())
                os.unlink(notice)
            kept_back, self._kept_back = self._kept_back, None
            for name, request in kept_back:
                self._send(name, request)
            tell_deque(busy=False, active_at=time.time())


def main() -> None:
    sys.exit(Host(sys.argv[1]).run())
