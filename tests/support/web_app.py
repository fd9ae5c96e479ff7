"""A service for the gateway's tests. It runs as a script, and `connect` and `call` are for its callers."""

import asyncio
import hashlib
import http.client
import json
import os
import socket
from urllib.parse import urlsplit

import tornado.web
import tornado.websocket
from tornado.iostream import StreamClosedError

PIECE = b"x" * 2**16
state = {"sent": 0, "open": 0, "notes": []}
gate = asyncio.Event()


class Echo(tornado.web.RequestHandler):
    """Tells what it got. Each query argument `field=NAME: VALUE` goes into its answer."""

    def get(self):
        for field in self.get_query_arguments("field"):
            self.add_header(*field.split(": ", 1))
        self.set_status(int(self.get_query_argument("status", "200")))
        told = {"target": self.request.uri, "fields": dict(self.request.headers), "body": self.request.body.decode()}
        self.finish(told | state | {"job": int(os.environ.get("DEQUE_JOB_ID", 0))})

    post = head = get


class Page(tornado.web.RequestHandler):
    def get(self):
        self.finish("<!doctype html><title>The app</title><h1>Hello from the app</h1>")


class Script(tornado.web.RequestHandler):
    def get(self):
        self.set_header("Content-Type", "text/javascript")


class Note(tornado.web.RequestHandler):
    def post(self):
        state["notes"].append(self.get_query_argument("name"))


class Gate(tornado.web.RequestHandler):
    def post(self):
        gate.set()
        gate.clear()


class Events(tornado.web.RequestHandler):
    async def get(self):
        self.set_header("Content-Type", "text/event-stream")
        self.write(f"data: {os.environ['DEQUE_JOB_ID']}\n\n")
        self.flush()
        await gate.wait()
        self.write("data: last\n\n")


class Download(tornado.web.RequestHandler):
    async def get(self):
        state["sent"] = 0
        state["open"] += 1
        try:
            for _ in range(int(self.get_query_argument("pieces"))):
                self.write(PIECE)
                await self.flush()
                state["sent"] += len(PIECE)
        except StreamClosedError:
            pass
        state["open"] -= 1


@tornado.web.stream_request_body
class Upload(tornado.web.RequestHandler):
    async def prepare(self):
        self.digest = hashlib.sha256()
        if self.get_query_argument("refuse", ""):
            raise tornado.web.HTTPError(413)
        if self.get_query_argument("gated", ""):
            await gate.wait()

    def data_received(self, chunk):
        self.digest.update(chunk)

    def post(self):
        self.finish(self.digest.hexdigest())


class Socket(tornado.websocket.WebSocketHandler):
    def check_origin(self, origin):
        return True  # so that only the gateway keeps others out

    def on_message(self, message):
        self.write_message(message, binary=isinstance(message, bytes))


def connect(url):
    """Python may not resolve a subdomain of localhost, as browsers do."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=120)
    connection.sock = socket.create_connection(("127.0.0.1", parts.port), 120)
    return connection


def ask(connection, url, fields=None, method="GET", body=None):
    parts = urlsplit(url)
    connection.request(method, f"{parts.path}?{parts.query}".removesuffix("?"), body, fields or {})
    return connection.getresponse()


def call(url, fields=None, method="GET", body=None):
    """The response, with its `text`, and any JSON as `json`."""
    connection = connect(url)
    try:
        response = ask(connection, url, fields, method, body)
        response.text = response.read().decode()
    finally:
        connection.close()
    is_json = response.text and "json" in response.getheader("Content-Type", "")
    response.json = json.loads(response.text) if is_json else None
    return response


def session_from(ticket_url):
    """The Cookie field of a browser that has followed it."""
    entered = call(ticket_url)
    assert entered.status == 303, entered.text
    return {"Cookie": entered.getheader("Set-Cookie").partition(";")[0]}


async def main():
    routes = {"/": Page, "/gate": Gate, "/events": Events, "/download": Download, "/upload": Upload, "/socket": Socket}
    routes |= {"/script.js": Script, "/note": Note}
    app = tornado.web.Application([*routes.items(), (".*", Echo)], log_function=lambda _: None)
    app.listen(int(os.environ["PORT"]), "127.0.0.1", max_body_size=2**40)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
