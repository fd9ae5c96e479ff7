"""The HTTP client of async code, and the proxy, against servers that say exactly what a case needs."""

import asyncio
import contextlib
import socket
import ssl

import pytest
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler

from jupyter_deque.transport import http
from jupyter_deque.transport.http import HttpError, exchange, fetch_json
from jupyter_deque.transport.proxy import proxy
from tests.unit.running import finish, own_certificate

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SWITCHED = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
GET = b"GET / HTTP/1.1\r\nHost: outer\r\n"
UPGRADE = GET + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


def body_of(answer):
    async def read():
        ours, servers = socket.socketpair()
        with ours, servers:
            servers.sendall(answer)
            servers.shutdown(socket.SHUT_WR)
            return b"".join([data async for data in (await exchange(ours, GET + b"\r\n")).chunks()])

    return finish(read())


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(OK + b"\r\nabcd", id="until the server hangs up"),
        pytest.param(OK + b"content-length: 4\r\n\r\nabcdmore", id="by its length"),
        pytest.param(CHUNKED + b"1;note\r\na\r\n3\r\nbcd\r\n0\r\n\r\n", id="in chunks"),
        pytest.param(b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK + b"\r\nabcd", id="after an interim answer"),
    ],
)
def test_a_body_is_read_to_its_end(answer):
    assert body_of(answer) == b"abcd"


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (b"", "closed the connection"),
        (b"SSH-2.0\r\n\r\n", "not HTTP"),
        (OK + b"a: b\r\n" * 11_000, "too long"),
        (OK + b"Content-Length: -1\r\n\r\n", "not HTTP"),
        (OK + b"Content-Length: 5\r\n\r\nabcd", "cut short"),
        (CHUNKED + b"1\r\na\r\n", "closed the connection"),
        (CHUNKED + b"z\r\n", "not HTTP"),
    ],
    ids=lambda value: value[:40],
)
def test_a_broken_answer_never_passes_for_a_whole_one(answer, why):
    with pytest.raises(ConnectionError, match=why):
        body_of(answer)


def test_what_follows_a_101_stays_in_the_socket():
    ours, servers = socket.socketpair()
    with ours, servers:
        servers.sendall(SWITCHED + b"first\n")
        assert (finish(exchange(ours, UPGRADE)).status, ours.recv(100)) == (101, b"first\n")


@contextlib.asynccontextmanager
async def server(*answers, tls=None):
    """Its address, and the heads of the requests that it gets."""
    heads, answers = [], list(answers)

    async def answer(reader, writer):
        with contextlib.closing(writer):
            heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(answers.pop(0))
            await writer.drain()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as listening:
        yield f"127.0.0.1:{listening.sockets[0].getsockname()[1]}", heads


def test_a_redirect_is_followed_but_never_with_headers():
    moved = b"HTTP/1.1 302 Found\r\nLocation: /new\r\n\r\n"

    async def fetch():
        async with server(moved, OK + b"\r\n[1]", moved) as (address, heads):
            assert await fetch_json(f"http://ada:p%40ss@{address}/old?a=1") == [1]
            with pytest.raises(HttpError) as refusal:
                await fetch_json(f"http://{address}", {"Authorization": "token t"})
            return refusal.value.status, heads

    status, heads = finish(fetch())
    assert (status, [head.split()[1] for head in heads]) == (302, ["/old?a=1", "/new", "/"])
    assert "Authorization: Basic YWRhOnBAc3M=\r\n" in heads[0]


def test_a_header_cannot_bring_another():
    async def fetch():
        async with server() as (address, _):
            await fetch_json(f"http://{address}", {"Authorization": "token a\r\nOther: b"})

    with pytest.raises(ValueError, match="control character"):
        finish(fetch())


def test_a_server_with_tls_is_heard_only_if_its_certificate_is_trusted(tmp_path, monkeypatch):
    servers, trusting = own_certificate(tmp_path)

    async def fetch():
        async with server(OK + b"Content-Length: 3\r\n\r\n[1]", tls=servers) as (address, _):
            return await fetch_json(f"https://{address}")

    with pytest.raises(ssl.SSLCertVerificationError):
        finish(fetch())
    monkeypatch.setattr(http, "_public_authorities", lambda: trusting)
    assert finish(fetch()) == [1]


@contextlib.asynccontextmanager
async def proxied(request):
    """The browser's socket, and the inner server's."""
    ours, inner = socket.socketpair()
    done = asyncio.Event()

    class Handler(RequestHandler):
        async def get(self):
            try:
                await proxy(
                    self,
                    ours,
                    "/within",
                    added={"X-Own": "1"},
                    is_withheld=lambda name: name == "Host",
                    adjust=lambda fields: fields.pop("Set-Cookie", None),
                )
            except OSError:
                raise HTTPError(502) from None
            finally:
                done.set()

        post = get

    (outer := HTTPServer(Application([("/", Handler)]))).add_sockets(listeners := bind_sockets(0, "127.0.0.1"))
    with inner, socket.create_connection(listeners[0].getsockname()) as browser:
        browser.sendall(request)
        browser.setblocking(False)
        inner.setblocking(False)
        yield browser, inner
    await done.wait()
    outer.stop()
    await outer.close_all_connections()


async def read_until(connection, end=None):
    """With no end, until it is closed."""
    data = b""
    while not (end and data.endswith(end)) and (more := await asyncio.get_running_loop().sock_recv(connection, 1000)):
        data += more
    return data


def test_the_inner_server_gets_no_credential_and_no_second_request():
    secrets = b"cookie: a\r\nAUTHORIZATION: b\r\nProxy-Authorization: c\r\nReferer: d\r\n"
    request = b"POST / HTTP/1.1\r\nHost: outer\r\nAccept: */*\r\nContent-Length: 2\r\n" + secrets + b"\r\nhi"

    async def run():
        async with proxied(request + GET + b"\r\n") as (browser, inner):
            inner.sendall(OK + b"Set-Cookie: e\r\nConnection: keep-alive\r\n\r\nbody")
            answer = await read_until(browser, b"body")
            browser.close()
            return await read_until(inner), answer

    assert finish(run()) == (
        b"POST /within HTTP/1.1\r\nAccept: */*\r\nX-Own: 1\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi",
        OK + b"Connection: close\r\n\r\nbody",
    )


def test_a_websocket_goes_both_ways_until_one_end_leaves():
    async def run():
        async with proxied(UPGRADE) as (browser, inner):
            assert b"Upgrade: websocket\r\n" in await read_until(inner, b"\r\n\r\n")
            inner.sendall(SWITCHED + b"down")
            assert await read_until(browser, b"down") == SWITCHED + b"down"
            browser.sendall(b"up")
            assert await read_until(inner, b"up") == b"up"
            inner.close()
            assert await read_until(browser) == b""

    finish(run())


@pytest.mark.parametrize(
    ("sent", "answer", "status"),
    [
        pytest.param(UPGRADE, b"HTTP/1.1 403 Forbidden\r\n\r\n", b"403", id="a WebSocket that is refused"),
        pytest.param(GET + b"\r\n", SWITCHED, b"502", id="one that nobody asked for"),
        pytest.param(GET + b"\r\n", b"noise\r\n\r\n", b"502", id="no HTTP"),
    ],
)
def test_the_inner_server_is_hung_up_on_after(sent, answer, status):
    async def run():
        async with proxied(sent) as (browser, inner):
            inner.sendall(answer)
            await read_until(inner)
            return (await asyncio.get_running_loop().sock_recv(browser, 1000)).split()[1]

    assert finish(run()) == status
