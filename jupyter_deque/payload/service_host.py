"""usage: service_host SERVICE.json. Runs a replica's app, and offers it to the gateway once it is ready."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import Any

from .app_socket import connect, offer
from .apps.connections import Connections
from .apps.health import Health, Unwell
from .apps.ports import QUOTE_IT, Addresses, UnsafePort, who_can_go_around
from .apps.script import FAILURE_FILE
from .children import give_up, start, until_exit
from .processes import family_of
from .reporting import tell_deque

SHARE_FOR_REQUESTS = 0.8
"""Of the grace period. The rest is the app's own, to shut down in."""
_NO_TELEMETRY = {
    "GRADIO_ANALYTICS_ENABLED": "False",
    "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
}


class Host:
    def __init__(self, told: dict[str, Any]) -> None:
        self._told, self._connections = told, Connections()
        self._addresses = Addresses(has_own_network=told["has_own_network"])
        self._address: str | int | None = None
        self._is_command = told["app"] == "command"
        self._elsewhere, self._elsewhere_since_s = "", 0.0
        kept, words = told["argv"][: told["fills_from"]], told["argv"][told["fills_from"] :]
        variables = {**_NO_TELEMETRY, **os.environ, **self._addresses.variables}
        self._app = start([*kept, *map(self._addresses.filled_in, words)], env=variables, start_new_session=True)
        self._health = Health(
            self._app.pid, self._connections, told["ready_path"], told["needs_2xx"], told["hung_after_s"]
        )

    async def run(self, stopping: asyncio.Event) -> None:
        tasks = [
            stopped := asyncio.ensure_future(stopping.wait()),
            exited := asyncio.ensure_future(until_exit(self._app)),
            watching := asyncio.ensure_future(self._watch()),
            offering := asyncio.ensure_future(offer("service", self._connect)),
        ]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        tell_deque(ready=False)
        if stopped.done():
            watching.cancel()
            await self._drain(exited)
            self._signal(signal.SIGTERM)
            await exited
            await asyncio.sleep(0.1)  # its last answer is still on its way through us
        elif exited.done():
            give_up(self._why_it_exited())
        elif watching.done():
            self._signal(signal.SIGKILL if self._address else signal.SIGTERM)
            give_up(watching.result())
        else:
            give_up(f"It could not be offered to the gateway: {offering.exception()}.")

    async def _connect(self) -> socket.socket:
        is_alive = self._address and await self._health.is_alive(self._address)
        if not is_alive or not self._address:  # it may have begun to stop meanwhile
            raise ConnectionRefusedError
        return await connect(self._address, self._connections.new)

    async def _watch(self) -> str:
        """Returns why it has failed."""
        told, pid, health = self._told, self._app.pid, self._health
        try:
            try:
                address = await health.until_ready(
                    lambda: self._addresses.in_use_by(pid), told["ready_timeout_s"], self._look_elsewhere
                )
            except Unwell as error:
                found = self._elsewhere or str(error) or "It listened nowhere."
                return f"It was not ready within {told['ready_timeout']}. {found} {self._mend()}"
            self._address = address
            tell_deque(ready=True)
            who = who_can_go_around(self._addresses.open_listeners_of(pid), has_own_network=told["has_own_network"])
            print(f"[deque] It is ready. {who}", flush=True)
            await asyncio.gather(health.watch(address, told["ready_timeout_s"]), self._check_port())
            raise AssertionError("watching ends only with an error")
        except (Unwell, UnsafePort, _Astray) as error:
            return str(error)

    async def _check_port(self) -> None:
        """A server that reloads, or replaces a worker, may open its port anew."""
        while isinstance(self._address, int):
            await asyncio.sleep(1)
            self._addresses.check_is_private()

    def _look_elsewhere(self, passed_s: float) -> None:
        """Other ports may be for its workers, so they end it early only if nothing names $PORT."""
        if self._elsewhere != (elsewhere := self._addresses.elsewhere(self._app.pid)):
            self._elsewhere, self._elsewhere_since_s = elsewhere, passed_s
            if elsewhere and self._is_command:
                print(f"[deque] It is not ready yet. {elsewhere}", flush=True)
        is_lasting = passed_s - self._elsewhere_since_s > self._told["hung_after_s"] / 4
        if elsewhere and is_lasting and self._is_command and not self._told["names_port"]:
            raise _Astray(f"{elsewhere} {self._mend()}")

    def _mend(self) -> str:
        if self._elsewhere and not self._is_command:
            return "If it starts a server of its own, give that $PORT, and use --app command."
        if not self._is_command or self._told["names_port"]:
            return "If it needs longer, raise --ready-timeout."
        if self._told["is_python_file"]:
            return 'Have it listen on int(os.environ["PORT"]), or say what it is with --app or FILE:FUNCTION.'
        return f"Its command doesn't name $PORT. {QUOTE_IT}"

    def _why_it_exited(self) -> str:
        with suppress(OSError), open(os.path.join(os.environ["DEQUE_SOCKETS"], FAILURE_FILE), encoding="utf-8") as file:
            return file.read()
        code = self._app.returncode
        how = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        if self._address:
            return f"Its app {how} while it was serving."
        mend = self._mend() if self._is_command and not self._told["names_port"] else ""
        stay = "A service must keep running, in the foreground." if code == 0 else ""
        return " ".join(filter(None, [f"Its app {how} before it was ready.", stay, mend]))

    async def _drain(self, exited: asyncio.Future[None]) -> None:
        """A new connection is refused, so the gateway takes its request elsewhere."""
        self._address = None
        if self._connections.open:
            print("[deque] It is stopping, once its open requests have finished.", flush=True)
        give_up_at = time.monotonic() + SHARE_FOR_REQUESTS * float(os.environ["DEQUE_GRACE_SECONDS"])
        while self._connections.open and not exited.done() and time.monotonic() < give_up_at:
            await asyncio.sleep(0.02)

    def _signal(self, number: int) -> None:
        for pid in {self._app.pid, *(process.pid for process in family_of(self._app.pid))}:
            with suppress(OSError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)


class _Astray(Exception):
    pass


def main() -> None:
    async def serve() -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, (stopping := asyncio.Event()).set)
        await Host(told).run(stopping)

    with open(sys.argv[1], encoding="utf-8") as file:
        told = json.load(file)
    asyncio.run(serve())
