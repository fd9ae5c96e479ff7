"""The client's end of a tunnel."""

import json
import socket
import time

from jupyter_deque.client.connection import Broken, Connection, query, segment
from jupyter_deque.client.following import GIVE_UP_AFTER_S, RESTART_AFTER_S
from jupyter_deque.model.errors import Unreachable, error_from_json
from jupyter_deque.transport.home import UPGRADE


def open_tunnel(
    connection: Connection, job_id: int | str, target: int | str, *, start: bool = True, attempt: int | None = None
) -> socket.socket:
    """For a kernel or a shell, this returns only once the job runs."""
    tunnel = connection.connect(start)
    try:
        route = f"jobs/{segment(job_id)}/tunnels/{segment(target)}{query(attempt=attempt) if attempt else ''}"
        tunnel.sendall(connection.head("GET", route, UPGRADE))
        head = b""
        while not head.endswith(b"\r\n\r\n"):  # byte by byte, since what follows is the job's
            if not (byte := tunnel.recv(1)):
                raise ConnectionResetError("it closed the connection")
            head += byte
        if head.split()[1] != b"101":
            with tunnel.makefile("rb") as body:
                raise error_from_json(json.load(body))
    except BaseException as error:
        tunnel.close()
        if isinstance(error, OSError | ValueError):
            raise Broken(f"The controller stopped answering: {error}.") from None
        raise
    return tunnel


def open_tunnel_patiently(connection: Connection, job_id: int | str, target: str) -> socket.socket:
    """The same, through restarts of the controller."""
    since = time.monotonic()
    while True:
        try:
            return open_tunnel(connection, job_id, target, start=time.monotonic() - since > RESTART_AFTER_S)
        except Broken:
            since = time.monotonic()
        except Unreachable:
            if time.monotonic() - since > GIVE_UP_AFTER_S:
                raise
        time.sleep(0.1)
