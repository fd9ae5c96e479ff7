"""Offers a framework's web page on the task's private socket, with the token that the page wants."""

from __future__ import annotations

import socket
import threading
import time
from contextlib import ExitStack, suppress

from ..listening import listen, serve
from ..private_ports import introduce
from ..reporting import tell_deque


def offer_dashboard(name: str, address: str, port: int, token: str | None) -> None:
    header = f"Authorization: Bearer {token}\r\n".encode() if token else b""

    def watch() -> None:
        was_open = False
        while True:
            if was_open != (was_open := _is_open(address, port)):
                tell_deque(dashboard=name if was_open else None)
            time.sleep(1)

    def carry(caller: socket.socket) -> None:
        """One request a connection."""
        with _connect(address, port) as page:
            with caller.makefile("rb", buffering=0) as stream:
                page.sendall(stream.readline(2**16) + header)
            threading.Thread(target=_copy, args=[caller, page], daemon=True).start()
            _copy(page, caller)

    serve(listen("dashboard"), carry)
    threading.Thread(target=watch, daemon=True).start()


def _connect(address: str, port: int) -> socket.socket:
    with ExitStack() as on_error:
        page = on_error.enter_context(socket.socket())
        introduce(page, port)
        page.connect((address, port))
        on_error.pop_all()
    return page


def _is_open(address: str, port: int) -> bool:
    with suppress(OSError), _connect(address, port):
        return True
    return False


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
