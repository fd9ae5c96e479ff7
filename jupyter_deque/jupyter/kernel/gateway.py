"""The process that Jupyter takes for the kernel. It outlives its jobs, so a culled kernel never looks dead."""

import os
import signal
from datetime import datetime

import zmq

from jupyter_deque.jupyter.kernel.allocation import Allocation
from jupyter_deque.jupyter.kernel.front import Front
from jupyter_deque.model.units import rough_duration
from jupyter_deque.payload.link import Link
from jupyter_deque.payload.messaging import CHANNELS, Frames, Json

_REQUESTS = ("control", "shell", "stdin", "hb")
_URGENT = ("control", "hb")


class Gateway:
    def __init__(self, allocation: Allocation, connection_file: str) -> None:
        self._allocation = allocation
        self._front = Front(connection_file)
        self._link = Link()
        self._parent = os.getppid()
        self._has_kernel = False  # stays true while a broken tunnel is mended
        self._waiting: list[Frames] = []
        self._sent: dict[str, Frames] = {}  # requests on the shell channel that are yet to be answered
        self._begun: set[str] = set()
        self._shown_in: Frames | None = None
        self._notices: list[str] = []
        self._expects_variables = False
        self._signals: list[int] = []
        self._done = False

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.append(number))
        signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled)
        alarm = self._allocation.alarm.fileno()
        while not self._done:
            poller = zmq.Poller()
            heard = _URGENT if self._link.is_full else _REQUESTS
            for source in (signals, alarm, *(self._front.sockets[name] for name in heard)):
                poller.register(source, zmq.POLLIN)
            if tunnel := self._link.socket:
                poller.register(tunnel.fileno(), zmq.POLLIN | (zmq.POLLOUT if self._link.has_output else 0))
            ready = dict(poller.poll(1000))
            if tunnel and tunnel.fileno() in ready:
                self._hear_kernel()
            for descriptor in {signals, alarm} & ready.keys():
                os.read(descriptor, 1000)
            self._hear_news()
            for name in _REQUESTS:
                if self._front.sockets[name] in ready and (request := self._front.receive(name)):
                    self._hear_client(name, request)
            self._hear_signals()
        self._front.close()

    def _hear_signals(self) -> None:
        numbers, self._signals = set(self._signals), []
        if not self._done and (numbers - {signal.SIGINT} or os.getppid() != self._parent):
            self._allocation.cancel()  # its variables are parked, and can be collected
            self._done = True
        elif numbers:
            self._interrupt()

    def _interrupt(self) -> None:
        if self._has_kernel:
            self._link.send("interrupt")
        self._fail_waiting("KeyboardInterrupt", "Interrupted. The kernel keeps its turn, unless you shut it down.")

    def _hear_client(self, channel: str, request: Frames) -> None:
        if request.kind == "shutdown_request":
            self._shut_down(channel, request)
        elif request.kind == "interrupt_request":
            self._interrupt()
            self._front.answer_alone(channel, request)
        elif self._has_kernel and (self._link.socket or request.kind != "kernel_info_request"):
            self._forward(channel, request)
        elif _is_a_cell(request):
            self._front.set_state(request, "busy")
            self._waiting.append(request)
            if not self._allocation.is_wanted:
                self._allocation.want()
        elif channel != "stdin":
            self._front.answer_alone(channel, request)

    def _forward(self, channel: str, request: Frames) -> None:
        if channel == "shell" and request.kind.endswith("_request"):
            self._sent[request.header["msg_id"]] = request
        self._link.send(channel, *request.parts)

    def _shut_down(self, channel: str, request: Frames) -> None:
        restart = bool(request.content.get("restart"))
        if self._link.socket:
            self._link.send("restart" if restart else "shutdown")
            self._link.finish(0.2 if restart else 1.5)
        if restart:
            self._allocation.hand_over()
        elif not self._has_kernel:
            self._allocation.cancel()
        self._front.reply(channel, request, {"status": "ok", "restart": restart})
        self._done = True

    def _hear_kernel(self) -> None:
        self._link.flush()
        for kind, parts in self._link.receive():
            if kind == "notice":
                self._notices.append(parts[0].decode())
                self._expects_variables = False
            elif kind == "parked":
                self._begun.clear()
            elif kind in CHANNELS:
                self._pass_on(kind, Frames(parts))
        if not self._link.socket:
            self._allocation.want()  # the same job again, if it still runs

    def _pass_on(self, channel: str, message: Frames) -> None:
        self._front.send(channel, _without_subshells(message) if message.kind == "kernel_info_reply" else message)
        if channel == "shell":
            self._sent.pop(request_id := message.parent.get("msg_id", ""), None)
            self._begun.discard(request_id)
        elif message.kind == "execute_input" and (cell := self._sent.get(message.parent["msg_id"])):
            self._begun.add(cell.header["msg_id"])
            if self._expects_variables:
                self._notices.append("Its variables were not saved, so this kernel starts empty.")
            if self._notices:
                self._front.publish(cell, "stream", {"name": "stderr", "text": "\n".join(self._notices) + "\n"})
            self._notices, self._expects_variables = [], False

    def _hear_news(self) -> None:
        while not self._allocation.news.empty():
            kind, value = self._allocation.news.get()
            if kind == "tunnel":
                self._link.attach(value)
                self._has_kernel = True
                self._clear_wait()
                waiting, self._waiting = self._waiting, []
                for cell in waiting:
                    self._forward("shell", cell)
            elif kind == "waiting" and self._waiting:
                self._show_wait(value)
            elif kind == "over":
                self._lose_job(value)

    def _lose_job(self, why: str) -> None:
        """No new job is asked for until a cell needs one."""
        had_kernel = self._has_kernel
        sent = self._sent
        begun = self._begun
        self._link = Link()
        self._has_kernel = False
        self._sent = {}
        self._begun = set()
        self._allocation.is_wanted = False
        if not had_kernel:
            self._fail_waiting("DequeError", f"{why} Run the cell again to ask for another.")
            return
        self._notices, self._expects_variables = [why], True
        for request in sent.values():
            if _is_a_cell(request):
                self._waiting.append(request)
            else:
                self._front.answer_alone("shell", request)
        if begun or self._allocation.has_failed:  # asking again unbidden could go round for ever
            self._fail_waiting("DequeError", f"{why} Run a cell to queue again, with the variables that were saved.")
        elif self._waiting:  # they were sent just as it ended, and never ran
            self._allocation.want()

    def _fail_waiting(self, name: str, sentence: str) -> None:
        self._clear_wait()
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._front.fail(waiting[0], name, sentence)
        for cell in waiting[1:]:
            self._front.reply("shell", cell, {"status": "aborted"})
            self._front.set_state(cell, "idle")

    def _show_wait(self, job: Json) -> None:
        text = f"Waiting, as job {job['id']}. {job['reason']}"
        if start := job["estimated_start"]:
            left_s = (datetime.fromisoformat(start) - datetime.now().astimezone()).total_seconds()
            text += f" It should start within {rough_duration(left_s)}."
        kind = "update_display_data" if self._shown_in else "display_data"
        self._shown_in = cell = self._waiting[0]
        transient = {"display_id": f"deque-{cell.header['msg_id']}"}
        self._front.publish(cell, kind, {"data": {"text/plain": text}, "metadata": {}, "transient": transient})

    def _clear_wait(self) -> None:
        if self._shown_in:
            self._front.publish(self._shown_in, "clear_output", {"wait": False})
        self._shown_in = None


def _without_subshells(info: Frames) -> Frames:
    """JupyterLab would send widgets' messages to one subshell for good, and the next job's kernel would drop them."""
    features = [name for name in info.content.get("supported_features", ()) if name != "kernel subshells"]
    return info.with_content(info.content | {"supported_features": features})


def _is_a_cell(request: Frames) -> bool:
    """What an extension runs silently is no reason to take a GPU."""
    return (
        request.kind == "execute_request"
        and bool(request.content["code"].strip())
        and not request.content.get("silent")
    )
