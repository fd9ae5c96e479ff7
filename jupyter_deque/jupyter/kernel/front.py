"""The side of a kernel that Jupyter's clients see: its sockets, and what it says for itself."""

import json
import os
import platform
from itertools import groupby
from typing import Any

import zmq

from jupyter_deque.payload.messaging import CHANNELS, PROTOCOL_VERSION, Frames, Json

MAX_UNREAD_MESSAGES = 100_000
"""For each client. Later ones are dropped, as a plain kernel does after 1,000."""
_LANGUAGE = {
    "name": "python",
    "version": platform.python_version(),
    "mimetype": "text/x-python",
    "file_extension": ".py",
    "codemirror_mode": {"name": "ipython", "version": 3},
    "pygments_lexer": "ipython3",
    "nbconvert_exporter": "python",
}
_R = {"name": "R", "mimetype": "text/x-r-source", "file_extension": ".r", "codemirror_mode": "r", "pygments_lexer": "r"}
# What a kernel with nothing in it would answer.
_EMPTY_REPLIES: dict[str, Json] = {
    "kernel_info_request": {
        "protocol_version": PROTOCOL_VERSION,
        "implementation": "deque",
        "implementation_version": "1",
        "language_info": _LANGUAGE,
        "banner": "A kernel that runs as a Deque job.",
        "help_links": [],
    },
    "execute_request": {"execution_count": 0, "user_expressions": {}, "payload": []},
    "complete_request": {"matches": [], "cursor_start": 0, "cursor_end": 0, "metadata": {}},
    "inspect_request": {"found": False, "data": {}, "metadata": {}},
    "history_request": {"history": []},
    "is_complete_request": {"status": "unknown"},
    "comm_info_request": {"comms": {}},
}


class Front:
    def __init__(self, connection_file: str, *, is_r: bool = False) -> None:
        self._is_r = is_r
        with open(connection_file) as file:
            info = json.load(file)
        self._signing = info["key"].encode(), info.get("signature_scheme", "hmac-sha256").removeprefix("hmac-")
        self._session = os.urandom(16).hex()
        self.sockets: dict[str, Any] = {}
        for name in (*CHANNELS, "hb"):
            self.sockets[name] = zmq.Context.instance().socket(zmq.PUB if name == "iopub" else zmq.ROUTER)
            socket = self.sockets[name]
            socket.linger, socket.sndhwm = 1000, MAX_UNREAD_MESSAGES
            if name != "iopub":
                socket.router_handover = 1  # a client that reconnects has its old identity
            if secret := info.get("curve_secretkey"):  # the server's `transport_encryption`
                socket.curve_secretkey, socket.curve_server = secret.encode(), True
            separator = ":" if info["transport"] == "tcp" else "-"
            socket.bind(f"{info['transport']}://{info['ip']}{separator}{info[f'{name}_port']}")

    def close(self) -> None:
        zmq.Context.instance().destroy(linger=500)

    def receive(self, channel: str) -> Frames | None:
        """None for a heartbeat, which is answered here, and for whatever isn't signed with the kernel's key."""
        parts = self.sockets[channel].recv_multipart()
        if channel == "hb":
            self.sockets[channel].send_multipart(parts)
            return None
        try:
            message = Frames(parts)
        except (ValueError, LookupError, TypeError):
            return None
        return message if message.is_signed(*self._signing) else None

    def send(self, channel: str, message: Frames) -> None:
        self.sockets[channel].send_multipart(message.signed(*self._signing))

    def publish(self, request: Frames, kind: str, content: Json) -> None:
        self.send("iopub", Frames.new(kind, content, self._session, request))

    def tell(self, cell: Frames, text: str) -> None:
        """Only lines that start with "Not" are drawn as warnings."""
        for is_warning, lines in groupby(text.splitlines(), lambda line: line.startswith("Not ")):
            if is_warning:
                self.publish(cell, "stream", {"name": "stderr", "text": "\n".join(lines) + "\n"})
            else:
                self.publish(cell, "display_data", {"data": {"text/plain": "\n".join(lines)}, "metadata": {}})

    def set_state(self, request: Frames, state: str) -> None:
        self.publish(request, "status", {"execution_state": state})

    def reply(self, channel: str, request: Frames, content: Json) -> None:
        if request.kind.endswith("_request"):
            kind = request.kind.removesuffix("request") + "reply"
            self.send(channel, Frames.new(kind, content, self._session, request, reply=True))

    def answer_alone(self, channel: str, request: Frames, content: Json | None = None) -> None:
        if self._is_r and request.kind == "kernel_info_request":
            content = {"language_info": _R}
        self.set_state(request, "busy")
        self.reply(channel, request, {"status": "ok"} | _EMPTY_REPLIES.get(request.kind, {}) | (content or {}))
        self.set_state(request, "idle")

    def fail(self, request: Frames, name: str, sentence: str) -> None:
        error = {"ename": name, "evalue": sentence, "traceback": [sentence]}
        self.publish(request, "error", error)
        self.reply("shell", request, {"status": "error", "execution_count": 0} | error)
        self.set_state(request, "idle")
