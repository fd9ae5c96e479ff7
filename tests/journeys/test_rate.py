"""How often a user may call."""

import asyncio
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from jupyter_deque.client.connection import Response
from jupyter_deque.jupyter import upstream
from jupyter_deque.model.errors import TooFast, error_from_json
from tests.support import Deque, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def deque(tmp_path_factory):
    instance = Deque(tmp_path_factory.mktemp("rate"))
    instance.configure(max_requests_per_second=5)
    yield instance.serve()
    instance.close()


def once(deque, method, path, body=b"", **headers):
    """Without the client's patience."""
    with deque.connection.connect(start=False) as connection:
        connection.sendall(deque.connection.head(method, path, {"Content-Length": str(len(body))} | headers) + body)
        response = Response(connection)
        response.body = response.json()
        return response


def flood(deque):
    wait_for(lambda: any(once(deque, "GET", "status").status == 429 for _ in range(30)), "a refusal")


def test_a_refusal_says_how_long_to_wait_and_does_nothing(deque):
    flood(deque)
    statuses = []
    while 429 not in statuses:
        statuses.append((answer := once(deque, "POST", "jobs", b'{"command": "true", "hold": true}')).status)
    refusal = error_from_json(answer.body)
    assert (type(refusal), answer.headers["retry-after"]) == (TooFast, "1")
    assert 0 < refusal.retry_after_s <= 0.201
    assert "the 5 a second that one user may" in refusal.message
    assert len(deque.api("GET", "jobs")) == statuses.count(201)
    assert "Retry-After" in json.dumps(deque.api("GET", "openapi.json")["paths"]["/api/v1/jobs"]["post"]["responses"])


def test_a_flood_keeps_out_neither_other_users_nor_tunnels(deque):
    token = deque.api("POST", "tokens", {"user": "ada"})["token"]
    flood(deque)
    assert {once(deque, "GET", "status", Authorization=f"Bearer {token}").status for _ in range(20)} == {200}
    assert {once(deque, "GET", "jobs/99/tunnels/1", Upgrade="deque-tunnel").status for _ in range(40)} == {404}


def test_a_client_waits_its_turn_and_sends_a_large_upload_again(deque, tmp_path):
    (tmp_path / "archive").write_bytes(content := bytes(range(256)) * 2**15)
    flood(deque)
    with (tmp_path / "archive").open("rb") as file:
        keys = {deque.api("POST", "snapshots", file=file)["key"] for _ in range(3)}
    assert keys == {hashlib.sha256(content).hexdigest()}


def test_the_panels_requests_wait_their_turn(deque, monkeypatch):
    async def status():
        async with upstream.ask("GET", "status", start=False) as answer:
            return answer.status

    monkeypatch.setattr(os, "environ", deque.env)
    flood(deque)
    with ThreadPoolExecutor() as thread:  # Playwright may have left an event loop in this one
        assert [thread.submit(asyncio.run, status()).result() for _ in range(2)] == [200, 200]


def test_a_client_waits_no_longer_than_for_an_answer():
    refusal = TooFast("Slow down.", retry_after_s=0.1)
    assert [refusal.pause_s(waited_s, 60) for waited_s in (0, 1, 30)] == [0.1, 0.5, 1]
    with pytest.raises(TooFast):
        refusal.pause_s(59.5, 60)
