"""Which ports speak TLS when nobody says."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Unreachable
from tests.rig.hosts import network
from tests.support import Deque
from tests.support.ports import free_port
from tests.support.team import team

pytestmark = pytest.mark.slow
RELEASED = Path(__file__).parents[1] / "stored/format-3/deque.sql"


@pytest.fixture(scope="module")
def address():
    """One of this host's that is not loopback, on a network of the tests' own."""
    with network() as net:
        yield net.address


def url_of(deque, host, *flags):
    return deque.serve("--listen", f"{host}:{free_port(host)}", *flags).api("GET", "status")["public_url"]


def make_it_old(deque):
    deque.home.mkdir()
    with closing(sqlite3.connect(deque.home / "deque.sqlite")) as database:
        database.executescript(RELEASED.read_text())


def test_a_new_homes_port_speaks_tls_and_an_earlier_token_vouches_for_it(idle, address):
    token = idle("token", "create", "--user", "ada").strip()  # by a controller that started on demand, with no port
    idle("stop")
    url = url_of(idle, address)
    assert (url[:6], Connection(url, token).request("GET", "status")["user"]) == ("https:", "ada")
    with pytest.raises(Unreachable):
        Connection(url.replace("https:", "http:"), token).open("GET", "status")


@pytest.mark.parametrize(
    ("is_loopback", "flags"), [(True, []), (False, ["--no-tls"]), (False, ["--public-url", "http://{}:1"])]
)
def test_but_not_on_loopback_or_when_told(idle, address, is_loopback, flags):
    host = "127.0.0.1" if is_loopback else address
    idle.serve("--listen", listen := f"{host}:{free_port(host)}", *(flag.format(host) for flag in flags))
    token = idle("token", "create", "--user", "ada").strip()
    assert ("." in token, Connection(f"http://{listen}", token).request("GET", "status")["user"]) == (False, "ada")


def test_an_older_home_keeps_its_plain_port_for_its_agents_and_tokens(idle):
    make_it_old(idle)
    with team(idle, "--no-local") as lab:
        agent, token = lab.agent("one"), idle("token", "create", "--user", "ada").strip()
        assert (lab.url[:5], "." in token) == ("http:", False)
        lab.restart_controller()
        agent.until("online")
        assert Connection(lab.url, token).request("GET", "status")["user"] == "ada"
        assert "unencrypted" in idle("status")


def test_a_new_homes_agent_needs_nothing_but_its_token(idle):
    with team(idle, "--no-local") as lab:
        lab.agent("one")
        assert (lab.url[:6], idle.succeed("--", "echo $DEQUE_NODE")) == ("https:", "one\n")


@pytest.mark.parametrize("is_old", [False, True])
def test_a_restored_home_speaks_as_it_did(idle, address, tmp_path, is_old):
    if is_old:
        make_it_old(idle)
    scheme = url_of(idle, address, "--no-local").partition(":")[0]
    token = idle("token", "create", "--user", "ada").strip()
    idle("backup", file := tmp_path / "backup.tar")
    idle("stop")
    shutil.rmtree(idle.home)
    idle("restore", file, "--keep-access")
    url = url_of(idle, address, "--no-local")
    assert (url.startswith(f"{scheme}:"), Connection(url, token).request("GET", "status")["user"]) == (True, "ada")


def test_a_fingerprint_for_one_controller_does_not_shut_out_another(idle, address, tmp_path):
    url, token = url_of(idle, address), idle("token", "create", "--user", "ada").strip()
    variables = {"DEQUE_URL": url, "DEQUE_TOKEN": token, "DEQUE_FINGERPRINT": "0" * 40}
    assert Deque(tmp_path / "client", **variables).json("status")["user"] == "ada"
