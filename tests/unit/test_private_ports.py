"""Real sockets, in a network of the test's own."""

import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from jupyter_deque.payload import private_ports
from jupyter_deque.payload.private_ports import PrivatePorts, addresses_that_can_sign, copies, introduce
from jupyter_deque.payload.private_ports.signatures import sign
from tests.rig.clouds import no_route_out
from tests.support import wait_for
from tests.support.ports import as_stranger, is_in

PORT = 4000
HERE = ("127.0.0.1", PORT)


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setattr(private_ports, "_keys", {})
    with no_route_out(), ExitStack() as made:
        yield made


def server(stack):
    return stack.enter_context(socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True))


def watch(stack, listener=None):
    stack.callback((private := PrivatePorts("secret", [PORT])).end)
    if listener:
        until_signed(private, listener)
    return private


def until_signed(private, listener):
    wait_for(lambda: os.fstat(listener.fileno()).st_ino in private.signed, lambda: f"the key: {private.error}")


def calling(stack, prepare=lambda connection: None):
    (connection := stack.enter_context(socket.socket())).setblocking(False)
    prepare(connection)
    connection.connect_ex(HERE)
    return connection


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_the_jobs_own_get_in_even_after_the_port_is_opened_anew(stack, host):
    private = watch(stack)
    for _ in range(2):
        with server(stack) as listener:
            until_signed(private, listener)
            with socket.create_connection((host, PORT), 60) as own, listener.accept()[0] as taken:
                own.sendall(b"x" * 10000)
                assert taken.recv(10000, socket.MSG_WAITALL) == b"x" * 10000


def test_only_its_key_admits_and_does_so_at_once(stack):
    watch(stack, server(stack)).end()
    plain, other = calling(stack), calling(stack, lambda connection: sign(connection, b"another job's"))
    own = calling(stack, lambda connection: introduce(connection, PORT))
    assert (is_in(plain), is_in(other), is_in(own)) == (False, False, True)


def test_a_stranger_who_got_in_first_is_cut_off(stack):
    listener = server(stack)
    own = calling(stack)
    with as_stranger():
        accepted, waiting = calling(stack), calling(stack)
    for _ in (own, accepted):
        stack.enter_context(listener.accept()[0])
    watch(stack)
    for stranger in (accepted, waiting):
        assert select.select([stranger], [], [], 60)[0]
        assert stranger.recv(1) == b""
        if stranger is accepted:
            stack.enter_context(listener.accept()[0])
    assert not select.select([own], [], [], 0)[0]


@pytest.mark.slow
def test_a_caller_that_was_half_way_in_is_not_left_stuck(stack, monkeypatch):
    monkeypatch.setattr(private_ports, "LOOK_FOR_STUCK_EVERY_S", 0)
    (listener := server(stack)).setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 60)  # which keeps it half way
    own = calling(stack)
    assert is_in(own)
    watch(stack, listener)
    own.sendall(b"hello")
    listener.settimeout(60)
    assert stack.enter_context(listener.accept()[0]).recv(5) == b"hello"


def test_it_takes_no_privilege(stack):
    script = f"""import os; from {private_ports.__name__} import addresses_that_can_sign; import ctypes
os.setuid(4321); ctypes.CDLL(None).prctl(4, 1)  # as dumpable as after a login
print(*addresses_that_can_sign())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "127.0.0.1\n"


def test_a_node_that_cannot_do_it_says_so(stack, monkeypatch):
    monkeypatch.setattr(copies, "_PIDFD_GETFD", -1)
    assert addresses_that_can_sign() == []
