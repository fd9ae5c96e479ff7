"""Serves the routes. Errors become HTTP here and nowhere else."""

import asyncio
import inspect
import json
import logging
import math
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from pydantic_core import to_json
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.iostream import StreamClosedError
from tornado.web import Application, RequestHandler, stream_request_body

from jupyter_deque.controller.api.bodies import MAX_BODY_BYTES, parse_body
from jupyter_deque.controller.api.limits import SMALL_BODY_BYTES, InFlight, Rates
from jupyter_deque.controller.api.routing import Call, Encoded, Relayed, Route, Stream, Tunnel, routes_of
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.catalog.snapshots import Incoming, Snapshots
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.settings import Controller
from jupyter_deque.model.base import Model
from jupyter_deque.model.errors import DequeError, Forbidden, Invalid, NotFound, TooFast, TooLarge, WrongMethod
from jupyter_deque.transport.background import in_thread
from jupyter_deque.transport.home import API_PREFIX

MAX_KEY_CHARS = 200
MAX_UNWANTED_BYTES, UNWANTED_PATIENCE_S = 2**20, 10

log = logging.getLogger(__name__)


Identify = Callable[[HTTPServerRequest], Awaitable[Caller]]
Relay = Callable[[socket.socket, Caller], None]


class Api:
    """What all requests share, whichever way they came in."""

    def __init__(
        self, settings: Controller, resources: Sequence[object], tokens: Tokens, disk: DiskWatch, snapshots: Snapshots
    ) -> None:
        self.tokens, self.disk, self.snapshots = tokens, disk, snapshots
        self.hub_prefix = f"/services/{settings.hub_service}"
        self.rates, self.in_flight = Rates(settings.max_requests_per_second), InFlight()
        self.routes: dict[str, list[tuple[Route, object]]] = {}
        """By the first word of their paths, each with what its function is a method of."""
        for resource in resources:
            for route in routes_of(type(resource)):
                self.routes.setdefault(route.path.partition("/")[0], []).append((route, resource))

    def server(self, identify: Identify, relay: Relay) -> HTTPServer:
        shared = {"api": self, "identify": identify, "relay": relay}
        application = Application([(".*", Handler, shared)], log_function=lambda _: None)
        # `Handler` has the limit on size, and says so when it refuses.
        return HTTPServer(application, max_body_size=2**62, idle_connection_timeout=60)


@stream_request_body
class Handler(RequestHandler):
    def initialize(self, api: Api, identify: Identify, relay: Relay) -> None:
        self._api, self._identify, self._relay = api, identify, relay
        self._leave: Callable[[], None] | None = None
        self._is_over = False
        self._body = bytearray()
        self._upload: Incoming | None = None
        self._refusal: DequeError | None = None
        self._answering: asyncio.Task[None] | None = None

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")

    def compute_etag(self) -> None:
        return None

    async def prepare(self) -> None:
        length = self.request.headers.get("Content-Length", "")
        size = int(length[:20]) if length.isdecimal() else 0
        try:
            self._caller = await self._identify(self.request)
            self._route, self._resource, self._path = self._find_route()
            if self._caller.is_agent != self._route.for_agents:
                role = (
                    "An agent's token is good only for joining" if self._caller.is_agent else "This route is for agents"
                )
                raise Forbidden(f"{role}. Tokens are made with: deque token create")
            if self._caller.job and not self._route.is_open_to_jobs:
                raise Forbidden("A job's token is good only for its owner's jobs. Do this from outside the job.")
            if self._route.is_rated:
                self._api.rates.count(self._caller.name)
            if self._route.upload_type:
                await self._api.disk.look()
                self._api.disk.require_space(self._caller.name)
            else:
                _check_size(size)
            if self._route.is_rated and not self._is_over:
                in_memory = MAX_BODY_BYTES if "Transfer-Encoding" in self.request.headers else size
                self._leave = self._api.in_flight.enter(self._caller.name, 0 if self._route.upload_type else in_memory)
            if self._route.upload_type:
                self._upload = self._api.snapshots.receive(size)
        except DequeError as error:
            if not 0 < size <= MAX_UNWANTED_BYTES:
                self._refuse(error)
                return
            # Refusing now would hang up, and many clients that are still sending see only a broken pipe.
            self._refusal = error
            self.request.connection.set_body_timeout(UNWANTED_PATIENCE_S)  # type: ignore[union-attr]

    def data_received(self, chunk: bytes) -> None:
        if self._upload:
            self._upload.write(chunk)
        elif len(self._body) <= MAX_BODY_BYTES:
            self._body += chunk

    def on_finish(self) -> None:
        leave, self._leave, self._is_over = self._leave, None, True
        if leave:
            leave()
        if self._upload:
            self._upload.discard()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        if not self._answering:
            self.on_finish()
        elif self.request.method == "GET":  # a change is seen through, heard or not
            self._answering.cancel()

    async def _handle(self) -> None:
        self._answering = asyncio.current_task()
        try:
            if self._refusal:
                raise self._refusal
            with self._api.tokens.using(self._caller):
                await self._send(await self._call())
        except DequeError as error:
            self._refuse(error)
        except (asyncio.CancelledError, StreamClosedError):
            self._auto_finish = False
            if stream := getattr(self.request.connection, "stream", None):
                stream.close()
        finally:
            self.on_finish()

    get = post = put = patch = delete = head = options = _handle

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        message = "This is a bug in Deque. The controller's log has the details."
        self.finish({"message": message if status_code == 500 else self._reason, "code": "error"})

    def _find_route(self) -> tuple[Route, object, dict[str, str]]:
        path = self.request.path.removeprefix(self._api.hub_prefix).removesuffix("/")
        path = "metrics" if path == "/metrics" else path.removeprefix(API_PREFIX)
        candidates = self._api.routes.get(path.partition("/")[0], [])
        matches = [
            (route, resource, match) for route, resource in candidates if (match := route.pattern.fullmatch(path))
        ]
        for route, resource, match in matches:
            if route.method == self.request.method:
                return route, resource, {name: unquote(text) for name, text in match.groupdict().items()}
        if methods := ", ".join(route.method for route, _, _ in matches):
            self.set_header("Allow", methods)
            raise WrongMethod(f"{self.request.path} takes {methods}, not {self.request.method}.")
        raise NotFound(f"There is no route {self.request.path[:200]}. See {API_PREFIX}openapi.json.")

    async def _call(self) -> object:
        route, key = self._route, self.request.headers.get("Idempotency-Key")
        _check_size(len(self._body))
        if key and len(key) > MAX_KEY_CHARS:
            raise Invalid(f"An Idempotency-Key has at most {MAX_KEY_CHARS} characters. Use a UUID.")
        if route.status == 101 and self.request.headers.get("Upgrade") != "deque-tunnel":
            raise Invalid(
                "A tunnel needs the header `Upgrade: deque-tunnel`. Use `deque port-forward` or `deque exec`."
            )
        arguments = {}
        if route.query:
            arguments["query"] = route.query.parse(dict(parse_qsl(self.request.query)))
        if route.body:
            read = partial(_read_body, route.body, bytes(self._body))
            arguments["body"] = await in_thread(read) if len(self._body) > SMALL_BODY_BYTES else read()
        call = Call(caller=self._caller, path=self._path, idempotency_key=key, upload=self._upload)
        answer = route.function(self._resource, call, **arguments)
        return await answer if inspect.isawaitable(answer) else answer

    async def _send(self, answer: object) -> None:
        if isinstance(answer, Tunnel | Relayed):
            await self._become(answer)
            return
        self.set_status(self._route.status)
        self.set_header("Content-Type", self._route.media_type)
        if isinstance(answer, Encoded):
            answer = Stream.of(answer)
        if not isinstance(answer, Stream):
            await self.finish(None if answer is None else to_json(answer))
            return
        for name, value in answer.headers.items():
            self.set_header(name, value)
        async with aclosing(answer.chunks) as chunks:
            await self.flush()
            async for chunk in chunks:
                self.write(chunk)
                await self.flush()  # waits for a slow reader, so nothing piles up
                await asyncio.sleep(0)  # and a fast one doesn't keep the loop to itself

    async def _become(self, answer: Tunnel | Relayed) -> None:
        stream = self.detach()
        client, self._answering = _hung_up() if stream.closed() else stream.socket.dup(), None
        stream.close()
        with suppress(OSError):
            client.send(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: deque-tunnel\r\n\r\n")
        if isinstance(answer, Relayed):
            self._relay(client, answer.caller)
        else:
            await answer.carry(client)

    def _refuse(self, error: DequeError) -> None:
        self.set_status(error.status)
        if error.status == 401:
            self.set_header("WWW-Authenticate", 'Bearer realm="Deque"')
        if isinstance(error, TooFast):
            self.set_header("Retry-After", math.ceil(error.retry_after_s))
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(error.to_json()))


def _read_body(model: type[Model], data: bytes) -> Model:
    return model.parse(parse_body(data))


def _hung_up() -> socket.socket:
    """Stands for a caller that has gone, so that its tunnel still closes the other end."""
    ours, theirs = socket.socketpair()
    theirs.close()
    return ours


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"A request is at most {MAX_BODY_BYTES // 2**20} MiB. Move its data to a file.")
