"""Asks an app whether it is ready, and tells a hung one from a busy one."""

from __future__ import annotations

import asyncio
import re
import socket
import time
from collections.abc import Callable
from typing import NoReturn

from ..app_socket import connect
from ..processes import family_of
from ..reporting import tell_deque
from .connections import Connections

CHECKER = "deque-check"
"""The User-Agent of each check."""
LONGEST_STEP_S = 5
CHECK_AFTER_S, LONGEST_QUIET_S = 10, 600
MISSES_BEFORE_LEAVING = 3
PATIENCE_IN_DOUBT = 10
"""So many times as long, for a silent app that is either waited for or at work. One that is both has no limit."""
BUSY_CPUS = 0.02


class Unwell(Exception):
    """With the sentence that says how."""


class Stopwatch:
    """It has to be read often. A long gap is a suspension, and is left out."""

    def __init__(self) -> None:
        self._read_at, self._passed_s = time.monotonic(), 0.0

    def read(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._passed_s += min(self._read_at - before, LONGEST_STEP_S)
        return self._passed_s


async def status_of(address: str | int, path: str) -> int | None:
    """It waits for as long as the app takes. None if nothing listens, or what does speaks no HTTP."""
    loop = asyncio.get_running_loop()
    request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nUser-Agent: {CHECKER}\r\nConnection: close\r\n\r\n"
    while True:
        try:
            with await connect(address) as connection:
                await loop.sock_sendall(connection, request.encode())
                head = b""
                while len(head) < 12 and (data := await loop.sock_recv(connection, 2**16)):
                    head += data
                await _read_the_rest(connection)
        except BlockingIOError:  # its backlog is full
            await asyncio.sleep(1)
            continue
        except OSError:
            return None
        return int(match[1]) if (match := re.match(rb"HTTP/\d\.\d (\d{3})", head)) else None


async def _read_the_rest(connection: socket.socket) -> None:
    """Or the app would log a broken pipe. An endless page is cut off."""

    async def read() -> None:
        while await asyncio.get_running_loop().sock_recv(connection, 2**16):
            await asyncio.sleep(0)

    await asyncio.wait([reading := asyncio.ensure_future(read())], timeout=1)
    reading.cancel()
    await asyncio.gather(reading, return_exceptions=True)


class Health:
    def __init__(self, leader: int, connections: Connections, path: str, needs_2xx: bool, hung_after_s: float) -> None:
        self._leader, self._connections = leader, connections
        self._path, self._needs_2xx, self._hung_after_s = path, needs_2xx, hung_after_s
        self._step_s = min(1.0, hung_after_s / 10)
        self._drops_survived = 0

    def _passes(self, status: int | None) -> bool:
        return status is not None and (200 <= status < 300 if self._needs_2xx else status < 500)

    def _in_words(self, status: int | None) -> str:
        return f"GET {self._path} got {f'the status {status}' if status else 'no answer'}."

    async def until_ready(
        self, find: Callable[[], str | int | None], timeout_s: float, each_second: Callable[[float], None]
    ) -> str | int:
        """The address at which it has passed the check."""
        watch, status, address, looked_at_s = Stopwatch(), None, None, 0.0
        check: asyncio.Future[int | None] | None = None
        try:
            while (passed_s := watch.read()) < timeout_s:
                if not check and (address := find()):
                    check = asyncio.ensure_future(status_of(address, self._path))
                if check and address and (await asyncio.wait([check], timeout=self._step_s))[0]:
                    if self._passes(status := check.result()):
                        return address
                    check = None
                if passed_s > looked_at_s + self._step_s:
                    each_second(looked_at_s := passed_s)
                # A check that is answered is a line in its log.
                await asyncio.sleep(min(0.02 + passed_s / (10 if status else 100), 3 if status else 0.25))
        finally:
            if check:
                check.cancel()
        raise Unwell(self._in_words(status) if address else "")

    async def is_alive(self, address: str | int) -> bool:
        """A dying app's port stays open a moment longer than its connections, so after a drop it is asked first."""
        if (dropped := self._connections.dropped) > self._drops_survived:
            if not await status_of(address, self._path):
                return False
            self._drops_survived = max(self._drops_survived, dropped)
        return True

    async def watch(self, address: str | int, timeout_s: float) -> NoReturn:
        """While nobody uses it, the checks get rarer, so that they don't fill its log."""
        quiet_s = soon_s = min(CHECK_AFTER_S, self._hung_after_s / 6)
        while True:
            writes, watch = self._connections.writes, Stopwatch()
            while watch.read() < (quiet_s if writes == self._connections.writes else soon_s):
                await asyncio.sleep(self._step_s)
            quiet_s = min(2 * quiet_s, LONGEST_QUIET_S) if writes == self._connections.writes else soon_s
            await self._until_well(address, timeout_s)

    async def _until_well(self, address: str | int, timeout_s: float) -> None:
        misses, watch = 0, Stopwatch()
        while not ((status := await self._ask(address)) and (self._passes(status) or not self._needs_2xx)):
            if (misses := misses + 1) == MISSES_BEFORE_LEAVING:
                print(f"[deque] It takes no requests for now: {self._in_words(status)}", flush=True)
                tell_deque(ready=False)
            if watch.read() > (timeout_s if status else self._hung_after_s):
                raise Unwell(f"It was ready, and then stopped being so: {self._in_words(status)}")
            await asyncio.sleep(self._step_s * min(misses, 4))
        if misses >= MISSES_BEFORE_LEAVING:
            print("[deque] It is ready again.", flush=True)
            tell_deque(ready=True)

    def _cpu_s(self) -> float:
        return sum(process.cpu_s for process in family_of(self._leader))

    async def _ask(self, address: str | int) -> int | None:
        """An app with one thread answers only after the requests that it had before, however long those take."""
        connections, check = self._connections, asyncio.ensure_future(status_of(address, self._path))
        earlier, answers = set(connections.open), connections.answers
        watch, cpu_s, looked_s = Stopwatch(), None, 0.0
        heard_s = one_sign_s = both_signs_s = 0.0
        try:
            while not (await asyncio.wait([check], timeout=self._hung_after_s / 20))[0]:
                before_s, cpu_s, now_s = cpu_s, self._cpu_s(), watch.read()
                is_working = before_s is not None and cpu_s - before_s > BUSY_CPUS * (now_s - looked_s) + 0.01
                is_awaited, looked_s = bool(earlier & connections.open), now_s
                heard_s, answers = now_s if answers != connections.answers else heard_s, connections.answers
                one_sign_s = now_s if is_working or is_awaited else max(one_sign_s, heard_s)
                both_signs_s = now_s if is_working and is_awaited else max(both_signs_s, heard_s)
                if max(now_s - one_sign_s, (now_s - both_signs_s) / PATIENCE_IN_DOUBT) > self._hung_after_s:
                    raise Unwell(f"It hangs: it has answered nothing for {now_s - heard_s:.0f} s, not even a check.")
            return check.result()
        finally:
            check.cancel()
