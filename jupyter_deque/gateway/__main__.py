"""Its stdin is its line to the controller, and it ends when that does."""

import asyncio
import gc
import logging
import os
import socket
import ssl
from contextlib import suppress

from jupyter_deque.gateway.apps import Apps
from jupyter_deque.gateway.controller import Controller
from jupyter_deque.gateway.server import Server
from jupyter_deque.protocol.gateway import ToGateway
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.line import Line


async def serve(line: Line) -> None:
    setup, controller, tls = (await line.receive(ToGateway))[0].setup, Controller(line), None
    assert setup
    if setup.certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*setup.certificate, password="")
    server = Server(apps := Apps(setup.site, controller), tls)
    spawn(apps.visits.run())
    gc.freeze()
    with suppress(OSError):
        while True:
            message, given = await line.receive(ToGateway)
            if message.reply:
                controller.hear(message.reply, given)
            elif message.route:
                apps.follow(message.route)
            elif message.withdrawn is not None:
                apps.withdraw(message.withdrawn)
            elif message.ports is not None:
                apps.at_port = message.ports
            elif message.has_rights_changed:
                apps.visits.doubt()
            elif given:
                spawn(server.listen(given))


async def main() -> None:
    with suppress(ConnectionError):
        await serve(Line(socket.socket(fileno=0)))
    os._exit(0)  # at once, since the next controller wants the ports


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s Gateway: %(message)s", level=logging.INFO)
    asyncio.run(main())
