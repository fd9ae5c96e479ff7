"""How `srun` and a job's nodes talk. Each side of a connection first proves that it knows the job's secret."""

from __future__ import annotations

import hmac
import json
import os
import socket
import struct
from typing import Any, NamedTuple

Json = dict[str, Any]
SOCKET, JOB_FILE = "slurm", "slurm.json"
MAX_FRAME_BYTES = 2**23
PATIENCE_S = 30
STDIN, STDOUT, STDERR, EXIT, MESSAGE = range(5)
_HEADER = struct.Struct("!BII")
_NONCE_BYTES = 32


class Frame(NamedTuple):
    kind: int
    task: int
    data: bytes


class Channel:
    """A closed connection raises OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self.connection.recv(size - len(data))):
                raise ConnectionError("the connection was closed")
            data += more
        return bytes(data)

    def send(self, kind: int, task: int, data: bytes) -> None:
        self.connection.sendall(_HEADER.pack(kind, task, len(data)) + data)

    def receive(self) -> Frame:
        kind, task, size = _HEADER.unpack(self.read(_HEADER.size))
        if size > MAX_FRAME_BYTES:
            raise ConnectionError("a message is too long")
        return Frame(kind, task, self.read(size))

    def say(self, message: Json) -> None:
        self.send(MESSAGE, 0, json.dumps(message).encode())

    def hear(self) -> Json:
        return dict(json.loads(self.receive().data))

    def prove(self, secret: str, node: int, *, is_caller: bool) -> None:
        """The proofs name their side and the node that is called, so that they are of no use to anyone else."""
        self.connection.settimeout(PATIENCE_S)
        self.connection.sendall(own := os.urandom(_NONCE_BYTES))
        other = self.read(_NONCE_BYTES)
        nonces = b"%d " % node + (own + other if is_caller else other + own)
        proofs = [hmac.digest(secret.encode(), side + nonces, "sha256") for side in (b"node", b"caller")]
        self.connection.sendall(proofs[is_caller])
        if not hmac.compare_digest(self.read(len(proofs[0])), proofs[not is_caller]):
            raise ConnectionError("it is not a node of this job")
        self.connection.settimeout(None)


def call(job: Json, node: int, request: Json) -> Channel:
    if node == job["rank"]:
        (connection := socket.socket(socket.AF_UNIX)).connect(f"{job['sockets']}/{SOCKET}")
    else:
        connection = socket.create_connection(tuple(job["peers"][node]), PATIENCE_S)
    (channel := Channel(connection)).prove(job["secret"], node, is_caller=True)
    channel.say(request)
    return channel


def ask(job: Json, node: int, request: Json) -> Json:
    with (channel := call(job, node, request)).connection:
        return channel.hear()
