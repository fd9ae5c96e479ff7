"""The process that Jupyter takes for the kernel. It outlives its jobs, so a culled kernel never looks dead."""

import json
import os
import signal
import time
from typing import TYPE_CHECKING

import zmq

from jupyter_deque.jupyter.kernel.allocation import Allocation
from jupyter_deque.jupyter.kernel.front import Front
from jupyter_deque.jupyter.kernel.wait_line import WaitLine
from jupyter_deque.model.units import parse_duration
from jupyter_deque.payload.link import Link
from jupyter_deque.payload.messaging import CHANNELS, Frames, Json

if TYPE_CHECKING:
    from jupyter_deque.jupyter.kernel.edits import Edits

_REQUESTS = ("control", "shell", "stdin", "hb")
_URGENT = ("control", "hb")
PARKING = "Parking. The next cell queues again, and says what has been restored."
NONE_SAVED = "Not restored: anything. No variables were saved, so this kernel starts empty."
IN_COPY = (
    "This kernel works in a copy of your folder. Your edits to source files reach it before each cell. "
    "Get what it saves with: deque fetch {job}"
)
CULL_MARGIN_S = 10
"""A cell that comes this near to the idle timeout is announced first, or a cull could cut it off."""


class Gateway:
    def __init__(self, allocation: Allocation, connection_file: str, *, is_r: bool = False) -> None:
        self._allocation, self._is_r = allocation, is_r
        self._front = Front(connection_file, is_r=is_r)
        self._wait_line = WaitLine(self._front)
        self._parent = os.getppid()
        self._waiting: list[Frames] = []  # cells that no kernel has
        self._notices: list[str] = []
        self._expects_variables = False
        self._signals: list[int] = []
        self._done = False
        self._start_afresh()
        self._is_suspended = allocation.restarts_at_resume

    def _start_afresh(self) -> None:
        """All that is known of one job."""
        self._link = Link()
        self._has_kernel = False  # stays true while a broken tunnel is mended
        self._is_suspended = self._is_ending = self._widget_is_used = False
        self._has_waited = False  # whether the waiting cells were there before it was stopped
        self._runs_until: float | None = None  # by the controller's word. None: it must be asked
        self._sent: dict[str, Frames] = {}  # requests on the shell channel that are yet to be answered
        self._busy: dict[str, Frames] = {}  # cells whose `idle` is yet to come. A reply can overtake it, and output
        self._comms: dict[str, Json] = {}
        self._is_in_copy: bool | None = None  # until its host has said
        self._work_dir = ""
        self._edits: Edits | None = None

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
            if not self._done:
                self._send_cells()
        self._front.close()

    def _send_cells(self) -> None:
        can_run = self._link.socket and not self._is_suspended and not self._is_ending and self._is_in_copy is not None
        if can_run and self._waiting and time.monotonic() < (self._runs_until or 0):
            self._wait_line.clear()
            self._send_edits()
            waiting, self._waiting = self._waiting, []
            for cell in waiting:
                self._forward("shell", cell)
        if self._waiting and not self._allocation.is_wanted:
            self._allocation.want()
        may_be_frozen = self._is_suspended or self._runs_until is None
        has_work = self._widget_is_used or bool(self._cells_sent() or self._busy)
        self._allocation.need_gpus(bool(self._waiting) or (may_be_frozen and has_work))
        self._has_waited = self._has_waited and bool(self._waiting)

    def _send_edits(self) -> None:
        if not self._is_in_copy or not self._work_dir:
            return
        if not self._edits:
            from jupyter_deque.jupyter.kernel.edits import Edits  # most kernels need not wait for it

            self._edits = Edits(self._work_dir, self._allocation.submitted_at_ns)
            self._notices.append(IN_COPY.format(job=self._allocation.job_id))
        for name, content in self._edits.take():
            self._link.send("edit", os.fsencode(name), *([] if content is None else [content]))

    def _cells_sent(self) -> list[Frames]:
        return list(filter(_is_a_cell, self._sent.values()))

    def _hear_signals(self) -> None:
        numbers, self._signals = set(self._signals), []
        if not self._done and (numbers - {signal.SIGINT} or os.getppid() != self._parent):
            self._allocation.cancel()  # its variables are parked, and can be collected
            self._done = True
        elif numbers:
            self._interrupt()

    def _interrupt(self) -> None:
        if self._has_kernel and (not self._is_suspended or self._cells_sent()):
            self._link.send("interrupt")
            self._wait_line.is_interrupted = self._is_suspended
        outlook = "It has not run." if self._has_kernel else "The kernel keeps its turn, unless you shut it down."
        self._fail_waiting("KeyboardInterrupt", f"Interrupted. {outlook}")

    def _hear_client(self, channel: str, request: Frames) -> None:
        if request.kind == "shutdown_request":
            self._shut_down(channel, request)
        elif request.kind == "interrupt_request":
            self._interrupt()
            self._front.answer_alone(channel, request)
        elif _is_a_cell(request):
            self._hear_cell(request)
        elif self._is_suspended:
            self._hear_while_suspended(channel, request)
        elif self._has_kernel and (self._link.socket or request.kind != "kernel_info_request"):
            self._forward(channel, request)
        elif channel != "stdin":
            self._front.answer_alone(channel, request)

    def _hear_cell(self, cell: Frames) -> None:
        words = cell.content["code"].split()
        if self._is_suspended and not self._waiting and words in (["%deque", "park"], ["%deque", "suspend"]):
            self._is_ending = words[1] == "park"  # neither needs a GPU, so neither waits for one
            self._allocation.act("cancel" if self._is_ending else "suspend")
            self._front.tell(cell, PARKING if self._is_ending else "Suspended. The next cell queues again.")
            self._front.answer_alone("shell", cell)
            return
        self._waiting.append(cell)
        self._send_cells()
        if self._waiting:
            self._front.set_state(cell, "busy")

    def _hear_while_suspended(self, channel: str, request: Frames) -> None:
        """Only using a widget wakes it. What a page asks of its widgets as it loads is answered once it runs again."""
        if request.kind == "comm_info_request":
            wanted = request.content.get("target_name")
            comms = {name: comm for name, comm in self._comms.items() if wanted in (None, comm["target_name"])}
            self._front.answer_alone(channel, request, {"comms": comms})
        elif request.kind.startswith("comm_") or channel == "stdin":
            self._forward(channel, request)
            method = request.content.get("data", {}).get("method", "") if request.kind == "comm_msg" else "request_"
            self._widget_is_used = self._widget_is_used or not str(method).startswith("request_")
        else:
            self._front.answer_alone(channel, request)

    def _forward(self, channel: str, request: Frames) -> None:
        if channel == "shell" and request.kind.endswith("_request"):
            self._sent[request.header["msg_id"]] = request
        if _is_a_cell(request):
            self._busy[request.header["msg_id"]] = request
        self._link.send(channel, *request.parts)

    def _shut_down(self, channel: str, request: Frames) -> None:
        restart = bool(request.content.get("restart"))
        # A frozen host finds a restart waiting when it is thawed, so the kernel keeps its claim to its GPUs.
        is_told = bool(self._link.socket) and not self._is_ending and (restart or not self._is_suspended)
        if is_told:
            self._link.send("restart" if restart else "shutdown")
            self._link.finish(0.2 if restart else 1.5)
        has_old_variables = not is_told and (self._has_kernel or self._allocation.resumes)
        if restart and not has_old_variables:
            self._allocation.hand_over(is_suspended=self._is_suspended)
        elif not is_told:
            self._allocation.cancel()
        self._front.reply(channel, request, {"status": "ok", "restart": restart})
        self._done = True

    def _hear_kernel(self) -> None:
        self._link.flush()
        for kind, parts in self._link.receive():
            if kind in CHANNELS:
                self._pass_on(kind, Frames(parts))
            else:
                self._hear_host(kind, b"".join(parts))
        if not self._link.socket:
            self._runs_until = None
            self._allocation.want()  # the same job again, if it still runs

    def _hear_host(self, kind: str, data: bytes) -> None:
        if kind == "notice":
            self._notices.append(data.decode())
            self._expects_variables = False
        elif kind == "in_copy":
            self._is_in_copy = json.loads(data)
        elif kind == "edit_failed":
            self._notices.append(data.decode())
        elif kind == "parked":
            self._is_ending = True
            self._take_back(but=[])
        elif kind == "suspended":
            self._is_suspended = True
            self._take_back(but=json.loads(data))
        elif kind == "resumed":
            self._is_suspended = self._widget_is_used = self._allocation.restarts_at_resume = False
            self._runs_until = time.monotonic() + 1
            # A kernel drops messages in a flood, and a lost `idle` must not wake it again and again.
            self._busy = {name: cell for name, cell in self._busy.items() if name in self._sent}
            self._link.send("go_on", data)
            self._wait_line.clear()
        elif kind == "asks_to_suspend":
            self._allocation.act("suspend")
        elif kind == "at_limit" and (cells := self._cells_sent()):
            self._front.tell(
                cells[0],
                "The kernel has reached its time limit, so this cell is interrupted. The next queues for a new one.",
            )

    def _take_back(self, but: list[str]) -> None:
        """The requests to run code that the kernel will never see."""
        requests = [one for name, one in self._sent.items() if one.kind == "execute_request" and name not in but]
        for request in requests:
            del self._sent[request.header["msg_id"]]
            self._busy.pop(request.header["msg_id"], None)
            if not _is_a_cell(request):
                self._front.answer_alone("shell", request)
        self._waiting[:0] = filter(_is_a_cell, requests)

    def _pass_on(self, channel: str, message: Frames) -> None:
        self._front.send(channel, _without_subshells(message) if message.kind == "kernel_info_reply" else message)
        if channel == "shell":
            self._sent.pop(answered := message.parent.get("msg_id", ""), None)
            if self._is_r and message.content.get("status") == "aborted":  # IRkernel sends no `idle` then
                self._busy.pop(answered, None)
        elif message.kind == "status" and message.content["execution_state"] == "idle":
            self._busy.pop(message.parent.get("msg_id", ""), None)
        elif message.kind == "comm_open":
            self._comms[message.content["comm_id"]] = {"target_name": message.content["target_name"]}
        elif message.kind == "comm_close":
            self._comms.pop(message.content["comm_id"], None)
        elif message.kind == "execute_input" and (cell := self._sent.get(message.parent["msg_id"])):
            if self._expects_variables:
                self._notices.append(NONE_SAVED)
            self._front.tell(cell, "\n".join(self._notices))
            self._notices, self._expects_variables = [], False

    def _hear_news(self) -> None:
        while not self._allocation.news.empty():
            kind, value = self._allocation.news.get()
            if kind == "tunnel":
                self._link.attach(value)
                self._has_kernel, self._runs_until = True, None
                self._allocation.need_gpus(bool(self._waiting or self._cells_sent()), ask_now=True)
            elif kind == "job" and value["id"] == self._allocation.job_id:
                self._hear_of_job(value)
            elif kind == "refused":
                self._notices.append(value)
                self._is_ending = False
            elif kind == "over":
                self._lose_job(value)

    def _hear_of_job(self, job: Json) -> None:
        self._work_dir = job["spec"]["work_dir"]
        is_leaving = job["state"] == "running" and self._is_suspended
        if job["state"] == "running" and self._link.socket and not is_leaving:
            self._runs_until = time.monotonic() + max(parse_duration(job["spec"]["idle_timeout"]) - CULL_MARGIN_S, 0.5)
        elif (is_leaving or job["state"] in ("pending", "suspended")) and (
            cells := [*self._cells_sent(), *self._waiting]
        ):
            self._has_waited = not self._is_ending
            self._wait_line.show(cells[0], job, has_begun=bool(self._cells_sent()))

    def _lose_job(self, why: str) -> None:
        """A cell that a kernel may have begun is never sent to another. No new job is asked for until one needs it."""
        had_kernel, cut_off, state = self._has_kernel, self._cells_sent(), self._allocation.last_state
        was_called_off = state == "cancelled" and self._has_waited
        why = "The kernel was parked." if self._is_ending else why
        has_nothing_to_restore = self._allocation.restarts_at_resume
        for request in self._sent.values():
            if not _is_a_cell(request):
                self._front.answer_alone("shell", request)
        for name in self._busy.keys() - self._sent.keys():
            self._front.set_state(self._busy[name], "idle")
        self._start_afresh()
        self._allocation.is_wanted = self._allocation.restarts_at_resume = False
        if not had_kernel:
            self._fail_waiting("DequeError", f"{why} Run the cell again to ask for another.")
            return
        if not has_nothing_to_restore:
            self._notices, self._expects_variables = [why], True
        self._waiting[:0] = cut_off
        if cut_off or was_called_off or state == "failed":  # asking again unbidden could go round for ever
            self._fail_waiting("DequeError", f"{why} Run a cell to queue again.")

    def _fail_waiting(self, name: str, sentence: str) -> None:
        if not self._cells_sent():
            self._wait_line.clear()
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._front.fail(waiting[0], name, sentence)
        for cell in waiting[1:]:
            self._front.reply("shell", cell, {"status": "aborted"})
            self._front.set_state(cell, "idle")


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
