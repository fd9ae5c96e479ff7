"""Joins this terminal to one in a job."""

import json
import os
import select
import signal
import socket
import sys
import termios
import time
import tty
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from jupyter_deque.payload.link import Link

ANSWERED_WITHIN_S = 0.2


def _size() -> list[int]:
    columns, lines = os.get_terminal_size(0)
    return [lines, columns]


def attach(connect: Callable[[], socket.socket], wake: Callable[[], str], argv: list[str]) -> int:
    """Runs `argv` there, or a shell, and returns its exit code. `connect` is called again if the tunnel breaks.

    `wake` is called while input goes unanswered, and says why the job is not running, if it isn't.
    """
    link, is_terminal = Link(), os.isatty(0) and os.isatty(1)
    link.attach(connect())
    link.send_json("start", {"argv": argv, "size": is_terminal and _size(), "term": os.environ.get("TERM", "xterm")})
    signals, signalled = socket.socketpair()
    signalled.setblocking(False)
    with ExitStack() as stack, signals, signalled:
        stack.callback(link.finish, 1)
        stack.callback(link.send, "leave", b"")  # however we end, the command there does too
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(signalled.fileno()))
        for number in (signal.SIGWINCH, signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        if is_terminal:
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        return _relay(link, connect, wake, signals, is_terminal)


def _relay(
    link: Link, connect: Callable[[], socket.socket], wake: Callable[[], str], signals: socket.socket, is_terminal: bool
) -> int:
    has_input, wake_at, said = True, None, ""
    while True:
        if not link.socket:
            print("\r\n[deque] The line to the job broke. Reconnecting.", end="\r\n", file=sys.stderr)
            link.attach(connect())
        tunnel = link.socket
        readers: list[Any] = [tunnel, signals]
        if has_input and not link.is_full:
            readers.append(0)
        writers: list[Any] = [tunnel] if link.has_output else []
        readable = select.select(readers, writers, [], wake_at and max(wake_at - time.monotonic(), 0))[0]
        if wake_at and time.monotonic() >= wake_at:
            why = wake()
            wake_at = time.monotonic() + 1 if why else None
            if why and not said:
                print(f"\r\n[deque] {why}", end="\r\n", file=sys.stderr)
            said = why
        link.flush()
        caught = signals.recv(100) if signals in readable else b""
        for number in caught:
            if number == signal.SIGINT:
                link.send("interrupt", b"")
            elif number != signal.SIGWINCH:
                return 128 + number
            elif is_terminal:
                link.send_json("resize", _size())
        if 0 in readable:
            link.send("input", typed := os.read(0, 2**16))
            has_input, wake_at = bool(typed), wake_at or time.monotonic() + ANSWERED_WITHIN_S
        if tunnel not in readable:
            continue
        for kind, parts in link.receive():
            if kind == "exit":
                return int(json.loads(parts[0]))
            wake_at, said = None, ""
            stream = (sys.stderr if kind == "stderr" else sys.stdout).buffer
            stream.write(parts[0])
            stream.flush()
