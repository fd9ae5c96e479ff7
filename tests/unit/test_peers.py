"""Whose a connection to a forwarded port is."""

import os
import socket

import pytest

from jupyter_deque.node.peers import account_at, is_from
from jupyter_deque.payload import tcp


def test_a_connection_is_its_callers_until_that_closes_it():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as caller,
        server.accept()[0] as taken,
    ):
        assert (is_from(taken, {os.geteuid()}), is_from(taken, {os.geteuid() + 1})) == (True, False)
        caller.close()
        assert not is_from(taken, {os.geteuid(), 0})


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_the_account_is_found_without_reading_all_of_the_hosts_sockets(host, monkeypatch):
    monkeypatch.setattr("jupyter_deque.payload.tcp.sockets", list)
    if ":" in host and not socket.has_dualstack_ipv6():
        host = "127.0.0.2"
    with (
        socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as server,
        socket.create_connection(server.getsockname()[:2]) as caller,
        server.accept()[0] as taken,
    ):
        assert account_at(taken) == os.geteuid()
        nobody = tcp.Endpoint(host, caller.getsockname()[1] ^ 1)
        assert tcp.connected(tcp.Endpoint(*server.getsockname()[:2]), nobody) is None  # not the listener
