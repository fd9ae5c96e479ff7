"""The gateway's rules: origins, cookies, access, and which replica takes a request."""

import asyncio
import os
import re
import socket
from contextlib import asynccontextmanager, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tornado.httputil import HTTPHeaders

from jupyter_deque.controller.apps import ports
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import Database
from jupyter_deque.gateway import readers, service
from jupyter_deque.gateway.cookies import Jar
from jupyter_deque.gateway.fields import is_from_another_origin
from jupyter_deque.gateway.pages import NotYet
from jupyter_deque.gateway.requests import Request
from jupyter_deque.gateway.service import Service, Turn
from jupyter_deque.gateway.sessions import peer_of
from jupyter_deque.model.errors import Conflict, DequeError, Unreachable
from jupyter_deque.payload.multiplex import Multiplexer
from jupyter_deque.protocol.apps import Open, ServiceRoute, Target, Wait
from jupyter_deque.protocol.gateway import Visitor
from jupyter_deque.protocol.origins import Site, label_of, page_of
from tests.unit.running import finish

ROUTE = ServiceRoute(id=1, serial=1, user="ada", name="demo")
WORDS = st.text("ab-._@Aé1", min_size=1, max_size=100) | st.sampled_from(["xn", "editor", "a-b", "a--b", "1"])


@given(st.lists(st.tuples(WORDS, WORDS), min_size=2, unique=True))
def test_each_service_has_a_label_of_its_own_that_dns_takes(names):
    labels = [label_of(f"{user}/{name}") for user, name in names]
    assert len(set(labels)) == len(labels)
    for label in labels:
        assert re.fullmatch(r"(?!xn--)[a-z0-9][a-z0-9-]{0,61}[a-z0-9]", label)
        assert not page_of(label)


@pytest.mark.parametrize(
    ("host", "settings", "url", "origin", "has_tls"),
    [
        ("127.0.0.1", {}, "http://127.0.0.1:81", "http://demo--ada.localhost:81", False),
        ("127.0.0.1", {"apps_ports": "82-90"}, "http://127.0.0.1:81", "http://apps.localhost:82", False),
        ("0.0.0.0", {}, "https://head:81", "https://192.0.2.1:82", True),
        ("0.0.0.0", {"tls": False}, "http://head:81", "http://192.0.2.1:82", False),
        ("0.0.0.0", {"hub_url": "https://192.0.2.1"}, "https://head:81", "https://head:82", True),
        ("0.0.0.0", {"tls_certificate": "head.pem"}, "https://head:81", "https://head:82", True),
        ("0.0.0.0", {"apps_domain": "*.A.test"}, "https://a.test:81", "https://demo--ada.a.test:81", True),
        (
            "127.0.0.1",
            {"apps_domain": "a.test", "apps_url": "https://a.test:443/"},
            "https://a.test",
            "https://demo--ada.a.test",
            False,
        ),
    ],
)
def test_where_apps_are(host, settings, url, origin, has_tls):
    site, speaks = ports.describe(
        Controller(public_url="https://head:80", **settings), host, 81, lambda _: ["192.0.2.1"]
    )
    assert (site.url_of("ada", "demo"), site.origin_of("ada/demo", 82), speaks) == (f"{url}/ada/demo/", origin, has_tls)


def test_ports_keep_away_from_jupyters_host_name():
    site = Site(url="https://head:81", hosts=["192.0.2.1", "head"])
    assert [site.host_apart_from(host) for host in (None, "HEAD", "192.0.2.1")] == ["192.0.2.1", "192.0.2.1", "head"]
    assert site.but(hosts=["head"]).host_apart_from("head") is None


@pytest.mark.parametrize(
    ("host", "label"),
    [
        ("Demo--ada.a.test:81", "demo--ada"),
        ("a.test", None),
        ("x.y.a.test", None),
        ("x.a.test.org", None),
        ("[::1]", None),
    ],
)
def test_a_host_names_at_most_one_app(host, label):
    assert Site(url="https://a.test", domain="a.test").label_in(host) == label


def test_a_port_stays_with_its_app_and_then_with_its_owner(tmp_path):
    taken = 12_000 + os.getpid() % 900 * 3  # three in a row, where no other test takes any
    with closing(Database(tmp_path / "db")) as database, socket.create_server(("127.0.0.1", taken)):
        settings, live = Controller(apps_ports=f"{taken}-{taken + 2}"), {"ada/a", "bob/b"}
        with closing(first := ports.Ports(tmp_path, settings, database)):
            adas, bobs = (
                first.port_of("ada", "ada/a", live.__contains__),
                first.port_of("bob", "bob/b", live.__contains__),
            )
        assert {adas, bobs} == {taken + 1, taken + 2}
        with closing(later := ports.Ports(tmp_path, settings, database)):
            assert later.port_of("bob", "bob/b", live.__contains__) == bobs
            live.remove("ada/a")
            with pytest.raises(Conflict, match="widen `apps_ports`"):
                later.port_of("bob", "editor-7", live.__contains__)
            assert later.port_of("ada", "editor-8", live.__contains__) == adas
        with pytest.raises(Conflict, match=r"Address already in use\. Free that port"):
            finish(ports.Ports(tmp_path, Controller(apps_listen=str(taken)), database).open())


SUBDOMAIN, PORT = Jar(is_secure=True), Jar(is_secure=True, port=82)
OTHERS = "username-head-8888=j; jupyterhub-session-id=h; __Host-deque-session=d; __Host-deque-session-82=e"


@pytest.mark.parametrize(
    ("jar", "sent", "passed"),
    [
        (SUBDOMAIN, f"a=1; {OTHERS}; _xsrf=own", "a=1; _xsrf=own"),
        (PORT, f"deque-82-a=1; {OTHERS}; _xsrf=j; deque-83-a=2; deque-820-a=3; grafana_session=g", "a=1"),
        (PORT, "_streamlit_xsrf=s", "_streamlit_xsrf=s"),
    ],
)
def test_an_app_gets_only_its_own_cookies(jar, sent, passed):
    assert jar.for_app(sent) == passed


@pytest.mark.parametrize(
    ("jar", "given", "kept"),
    [
        (SUBDOMAIN, "a=1; dOmain = test; Path=/; Domain=test", ["a=1; Path=/"]),
        (SUBDOMAIN, "__Host-deque-session =x; Secure", []),
        (SUBDOMAIN, "=__Host-deque-session=x", []),
        (PORT, "a=1; HttpOnly; Domain=test", ["deque-82-a=1; HttpOnly"]),
        (PORT, "a=1", ["deque-82-a=1", "a=1"]),
        (PORT, "_xsrf=1", ["deque-82-_xsrf=1"]),
        (PORT, "deque-83-a=1", []),
        (PORT, "jupyterhub-hub-login=1", []),
    ],
)
def test_an_app_sets_only_its_own_cookies(jar, given, kept):
    assert jar.from_app(given) == kept


@pytest.mark.parametrize(
    ("method", "fields", "is_refused"),
    [
        pytest.param("POST", {"Sec-Fetch-Site": "same-origin", "Origin": "null"}, False, id="its own form"),
        pytest.param("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, False, id="a link"),
        pytest.param("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, True, id="a script"),
        pytest.param("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, True, id="a frame"),
        pytest.param("POST", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, True, id="another's form"),
        pytest.param("GET", {"Origin": "http://head:83"}, True, id="a WebSocket from another port"),
        pytest.param("POST", {"Origin": "null"}, True, id="a page that hides"),
        pytest.param("POST", {"Origin": "http://head:82"}, False, id="its own, over plain HTTP"),
    ],
)
def test_only_its_own_pages_ride_on_a_session(method, fields, is_refused):
    assert is_from_another_origin(method, HTTPHeaders(fields), "http://head:82") == is_refused


@pytest.mark.parametrize(
    ("visitor", "status"),
    [
        (Visitor(user="ada"), 200),
        (Visitor(user="bob", names=["bob"]), 200),
        (Visitor(user="cy", names=["cy", "@vision"]), 200),
        (Visitor(user="vision", names=["vision", "@bob"]), 403),
        (Visitor.holding("good"), 200),
        (Visitor.holding("bad"), 401),
        (Visitor(), 403),
    ],
)
def test_who_may_open_a_service(visitor, status):
    try:
        visitor.require_access(
            ROUTE.but(allow=["bob", "@vision"], token_digests=[Visitor.holding("good").token_digest])
        )
    except DequeError as error:
        assert error.status == status  # noqa: PT017
    else:
        assert status == 200


@pytest.mark.parametrize(
    ("one", "other", "has_subdomains", "is_same"),
    [
        pytest.param(("192.0.2.1", None, ""), ("192.0.2.2", None, "192.0.2.1"), True, False, id="a forged field"),
        pytest.param(("192.0.2.1", 7, ""), ("127.0.0.1", 7, ""), False, True, id="one account, by any address"),
        pytest.param(("127.0.0.1", 7, ""), ("127.0.0.1", None, ""), False, False, id="an end that was closed"),
        pytest.param(("::1", 7, "a"), ("::1", 7, "a, b"), True, False, id="two visitors of a proxy here"),
        pytest.param(("10.0.0.1", None, "a"), ("10.0.0.2", None, "b"), True, True, id="an ingress"),
        pytest.param(("10.0.0.1", None, "a"), ("10.0.0.1", None, "b"), False, False, id="a proxy for ports"),
    ],
)
def test_where_a_session_is_used_from(one, other, has_subdomains, is_same):
    def peer(address, account, forwarded):
        request = Request(None, address, account, "GET", "/", {"X-Forwarded-For": forwarded}, None)
        return peer_of(request, has_subdomains=has_subdomains)

    assert (peer(*one) == peer(*other)) == is_same


def test_a_reader_of_rays_dashboard_sees_no_variables():
    told = {"jobs": [{"id": 1, "runtime_env": {"env_vars": {"A": "b"}}}], "serializedRuntimeEnv": "x", "cmdline": ["x"]}
    shown = {"jobs": [{"id": 1, "runtime_env": {}}], "serializedRuntimeEnv": "{}", "cmdline": []}
    assert readers.without_variables(told) == shown


class Bench:
    """Stands for the controller and the replicas' hosts. Each app says its job's id, unless it is `refusing`."""

    def __init__(self):
        self.refusing, self._opened, self._news = set(), [], asyncio.Event()

    async def connect(self, question):
        async def app():
            if question.target.job in self.refusing:
                raise ConnectionRefusedError
            inner, outer = socket.socketpair()
            inner.send(b"%d" % question.target.job)
            self._opened.append(inner)
            return outer

        ours, theirs = socket.socketpair()
        self._opened += [ours, Multiplexer(ours.fileno(), ours.fileno(), connect=app)]
        return theirs

    def report(self, _, traffic):
        self.traffic = traffic
        self._news.set()

    def route(self, *jobs, **more):
        route = self.service.route
        self.service.follow(route.but(serial=route.serial + 1, targets=[Target(job, 1) for job in jobs], **more))

    async def told(self, **expected):
        expected["serial"] = self.service.route.serial
        while await self._news.wait() and any(getattr(self.traffic, name) != it for name, it in expected.items()):
            self._news.clear()

    async def ask(self, visitor="ada", method="GET", *, shows_page=False):
        """The job that took it, and its turn, which is still open."""
        turn = Turn(self.service, visitor, method, shows_page=shows_page)
        try:
            with closing(await turn.connect()) as wire:
                return int(await wire.read()), turn
        except BaseException:
            turn.close()
            raise


@asynccontextmanager
async def bench():
    made = Bench()
    made.service = Service(ROUTE, made)
    yield made
    made.service.close()
    for one in reversed(made._opened):
        one.close()


def test_the_least_busy_replica_takes_a_request_and_one_that_has_left_is_reported_until_it_is_empty():
    async def run():
        async with bench() as one:
            one.route(1, 2)
            (first, stream), (second, short) = await one.ask(), await one.ask()
            stream.answered(200, is_stream=True)
            short.close()
            third, long = await one.ask()
            assert (first, second, third) == (1, 2, 2)
            one.route(2)
            await one.told(open={1: Open(0, 1), 2: Open(1, 0)})
            assert (await one.ask())[0] == 2
            stream.close()
            long.close()
            await one.told(open={2: Open(1, 0)}, requests=1)

    finish(run())


def test_a_request_that_no_replica_takes_is_held_within_bounds(monkeypatch):
    monkeypatch.setattr(service, "MAX_HELD", 1)
    monkeypatch.setattr(service, "PAGE_AFTER_S", 0)

    async def run():
        async with bench() as one:
            one.refusing = {1}
            one.route(1, 2)
            assert (await one.ask())[0] == 2
            one.route(1)
            held = asyncio.create_task(one.ask())
            await one.told(held=1)
            one.refusing = set()
            assert (await held)[0] == 1

            one.route(wait=Wait(reason="It wakes."))
            with pytest.raises(NotYet, match="It wakes"):
                await one.ask("bob", shows_page=True)
            held = asyncio.create_task(one.ask())
            await one.told(held=2)
            with pytest.raises(Unreachable, match="wait for this service already"):
                await one.ask()
            one.route(wait=Wait(reason="It crashes.", is_hopeless=True))
            with pytest.raises(Unreachable, match="It crashes"):
                await held
            monkeypatch.setattr(service, "HOLD_S", 0.01)
            one.route(wait=Wait(reason="It wakes."))
            with pytest.raises(Unreachable, match=r"No replica took this request .* It wakes"):
                await one.ask()

    finish(run())


def test_through_an_update_a_visitor_keeps_their_replica_only_for_what_they_began_there(monkeypatch):
    monkeypatch.setattr(service, "FOLLOW_UP_S", 60)

    async def run():
        async with bench() as one:

            async def job_of(*words, **more):
                job, turn = await one.ask(*words, **more)
                turn.close()
                return job

            one.route(1, is_sticky=True)
            (await one.ask("watcher"))[1].answered(101, is_stream=True)
            assert [await job_of("caller", "POST"), await job_of("idler")] == [1, 1]
            one.route(1, 2)
            assert [await job_of("idler"), await job_of("new")] == [1, 2]
            one.route(2)
            await one.told(open={1: Open(1, 1)})  # the caller has yet to get their result
            assert [await job_of(name) for name in ("caller", "watcher", "idler", "newer")] == [1, 1, 2, 2]
            assert [await job_of("caller", "POST"), await job_of("watcher", "POST")] == [2, 1]
            assert await job_of("watcher", shows_page=True) == 2

    finish(run())
