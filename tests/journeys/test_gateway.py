"""Clients reach a real service through the gateway, on a controller that has a port for colleagues' tokens."""

import hashlib
import json
import os
import select
import sys
from contextlib import closing
from http.client import IncompleteRead
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
import websocket

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Forbidden
from jupyter_deque.node.accounts import acting_as, least_account
from tests.jupyter.browser import PATIENCE_MS, chromium
from tests.support import Deque, alive, command_of, need, wait_for, web_app
from tests.support.ports import free_port
from tests.support.web_app import PIECE, ask, call, connect, session_from

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gateway")]
BROWSER = {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document", "Sec-Fetch-Site": "none"}
APP = f"{sys.executable} {web_app.__file__}"
MOST_IN_BUFFERS = 2**25


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def gateways(deque):
    return [child for child in psutil.Process(deque.pid()).children() if "jupyter_deque.gateway" in command_of(child)]


def up(deque, name, *flags, command=APP):
    service = json.loads(deque("service", "up", name, "--wait", *flags, "--json", "--", command))
    return service["url"], bearer(deque.api("POST", f"services/{name}/tokens")["token"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Deque(tmp_path_factory.mktemp("gateway"))) as deque:
        deque.serve("--cpus", "8", "--listen", str(free_port()))
        assert not gateways(deque)
        url, token = up(deque, "app", "--replicas", "1")
        app = "/".join(url.split("/")[3:5])
        yield SimpleNamespace(deque=deque, url=url, token=token, app=app, user=app.partition("/")[0])


def colleague(deque, name, **facts):
    made = deque.api("POST", "tokens", {"user": name, **facts})
    return made, Connection(deque.api("GET", "status")["public_url"], made["token"])


def stalled(read):
    """The value at which something that grows has stopped."""
    seen = [0]
    return wait_for(lambda: seen.append(read()) or (seen[-4:] == [seen[-1]] * 4 and seen[-1]), "it to stall")


def test_a_token_reaches_the_app_under_its_prefix_with_nothing_of_the_callers(site):
    forged = {"Cookie": "a=b", "X-Deque-User": "boss", "X_Deque_User": "boss", "X-Forwarded-Prefix": "/x"}
    sets = urlencode([("field", "Set-Cookie: a=b"), ("field", "Location: /next")])
    answer = call(f"{site.url}a%2Fb?{sets}", site.token | forged)
    host = urlsplit(site.url).netloc
    assert answer.json["target"] == f"/a%2Fb?{sets}"
    assert answer.json["fields"] == {
        "Host": host,
        "Accept-Encoding": "identity",
        "X-Forwarded-Host": host,
        "X-Forwarded-Proto": "http",
        "X-Forwarded-For": "127.0.0.1",
        "X-Forwarded-Prefix": f"/{site.app}",
    }
    got = [answer.getheader(name) for name in ("Set-Cookie", "Location", "Content-Security-Policy")]
    assert got == [None, f"/{site.app}/next", "sandbox"]
    assert "Hello" in call(site.url.rstrip("/"), site.token).text

    counted = wait_for(lambda: site.deque.api("GET", "services/app")["requests"], "the traffic to show")
    with closing(connect(site.url)) as kept:  # each request on it is checked
        statuses = []
        for fields in (site.token, {}, bearer("deque-service_wrong"), bearer("other"), site.token):
            (response := ask(kept, f"{site.url}echo", fields, "POST", b"hi")).read()
            statuses.append((response.status, response.will_close))
    assert statuses == [(200, False), (401, False), (401, False), (401, False), (200, False)]
    wait_for(lambda: site.deque.api("GET", "services/app")["requests"] == counted + 2, "only those let in to count")


def test_bodies_events_and_websockets_stream_with_back_pressure(site):
    url, token, pieces = site.url, site.token, 2**11

    def state():
        return call(f"{url}echo", token).json

    with closing(connect(url)) as slow:
        download = ask(slow, f"{url}download?pieces={pieces}", token)
        assert stalled(lambda: state()["sent"]) < MOST_IN_BUFFERS
        assert sum(map(len, iter(lambda: download.read(2**20), b""))) == pieces * len(PIECE)
        ask(slow, f"{url}download?pieces={2**30}", token).close()
    wait_for(lambda: not state()["open"], "the app to see its client leave")

    with closing(connect(url)) as sender:
        sender.putrequest("POST", f"/{site.app}/upload?gated=1")
        for field in {**token, "Content-Length": pieces * len(PIECE), "Expect": "100-continue"}.items():
            sender.putheader(*field)
        sender.endheaders()
        assert sender.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sent = 0

        def send_what_fits():
            nonlocal sent
            while sent < pieces * len(PIECE) and select.select([], [sender.sock], [], 0)[1]:
                sent += sender.sock.send(PIECE[: pieces * len(PIECE) - sent])
            return sent

        assert stalled(send_what_fits) < MOST_IN_BUFFERS
        call(f"{url}gate", token, "POST", b"")
        sender.sock.sendall(b"x" * (pieces * len(PIECE) - sent))
        assert sender.getresponse().read().decode() == hashlib.sha256(PIECE * pieces).hexdigest()
    assert call(f"{url}upload", token, "POST", iter([b"a", PIECE])).text == hashlib.sha256(b"a" + PIECE).hexdigest()
    assert call(f"{url}upload", {}, "POST", PIECE * 100).status == 401

    with closing(connect(url)) as listener:
        events = ask(listener, f"{url}events", token)
        assert events.readline().startswith(b"data: ")  # while the app holds back the rest
        call(f"{url}gate", token, "POST", b"")
        assert events.read() == b"\ndata: last\n\n"

    with closing(websocket.create_connection(f"ws{url[4:]}socket", header=token, http_no_proxy=["*"])) as talk:
        talk.send_binary(PIECE * 20)
        assert talk.recv() == PIECE * 20


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(
            "POST {} HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked", id="two lengths"
        ),
        pytest.param("POST {} HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nxyz", id="a bad chunk"),
        pytest.param("GET {} HTTP/1.1\r\nHost: a\r\nA: b\nX-Deque-User: boss", id="a bare line break"),
        pytest.param("GET {} HTTP/1.1\r\nHost: a\r\nHost: b", id="two hosts"),
        pytest.param("GET {} HTTP/1.1\r\nHost: a\r\nA: " + "b" * 2**16, id="a long head"),
        pytest.param("GET {} SSH", id="no HTTP"),
    ],
)
def test_an_unsound_request_is_refused(site, sent):
    first, _, rest = sent.format(f"/{site.app}/echo").partition("\r\n")
    with closing(connect(site.url)) as line, line.sock.makefile("rb") as answer:
        line.sock.sendall(f"{first}\r\nAuthorization: {site.token['Authorization']}\r\n{rest}\r\n\r\n".encode())
        assert answer.read().startswith(b"HTTP/1.1 400 ")


def test_a_colleague_gets_in_while_allowed_and_is_cut_off_after(site):
    deque, url, named = site.deque, site.url, {"service": site.app, "path": "/echo?a=b c"}
    (made, bob), (boss, _) = colleague(deque, "bob"), colleague(deque, "eve", admin=True)
    agent = deque.api("POST", "tokens", {"agent": True})
    assert [call(url, bearer(one["token"])).status for one in (made, boss, agent)] == [403, 403, 403]
    with pytest.raises(Forbidden, match="not open to bob"):
        bob.request("POST", "app-tickets", named)

    def cut_by(change, origin, fields):
        with closing(connect(origin)) as listener:
            events = ask(listener, f"{origin}/events", fields)
            assert events.status == 200
            change()
            with pytest.raises(IncompleteRead):
                events.read()
        return call(f"{origin}/echo", fields).status

    deque("service", "set", "app", "--allow", "bob")
    assert call(f"{url}echo", bearer(made["token"])).json["fields"]["X-Deque-User"] == "bob"
    ticket = bob.request("POST", "app-tickets", named)
    origin, entered = ticket["origin"], call(ticket["url"])
    assert (entered.getheader("Location"), call(ticket["url"]).status) == (f"{origin}/echo?a=b%20c", 401)
    session = {"Cookie": entered.getheader("Set-Cookie").partition(";")[0]}
    assert call(f"{origin}/echo", session).json["fields"]["X-Deque-User"] == "bob"
    assert (call(url, session).status, call(f"{origin}/.deque/ping").status) == (401, 204)
    assert cut_by(lambda: deque("service", "set", "app", "--allow", ""), origin, session) == 403
    deque("service", "set", "app", "--allow", "bob")
    assert cut_by(lambda: deque("token", "revoke", made["id"]), origin, session) == 401

    # With no session, a browser comes to the form, which takes a service's token too.
    assert call(f"{url}echo?a", BROWSER).getheader("Location") == f"{origin}/echo?a"
    form = call(f"{origin}/echo?a", BROWSER).getheader("Location")
    assert f"deque service open {site.app}" in call(form, BROWSER).text
    token = deque.api("POST", "services/app/tokens")

    def submit(text, **fields):
        return call(form, BROWSER | fields, "POST", urlencode({"app": site.app, "token": text}))

    assert submit("<b>").status == 401
    assert submit(token["token"], **{"Sec-Fetch-Site": "same-site", "Origin": origin}).status == 403
    session = session_from(submit(token["token"]).getheader("Location"))
    assert cut_by(lambda: deque.api("DELETE", f"services/app/tokens/{token['id']}"), origin, session) == 401


def test_a_session_is_of_no_use_to_another_account_of_the_host(site):
    if os.geteuid():
        pytest.skip("needs root")
    ticket = site.deque.api("POST", "app-tickets", {"service": site.app})
    url, session = f"{ticket['origin']}/echo", session_from(ticket["url"])
    with acting_as(least_account()):
        theirs = connect(url)
    with closing(theirs):
        for target, method in ((url, "GET"), (f"{ticket['origin']}/.deque/move", "POST")):
            (answer := ask(theirs, target, session, method, b"guess" if method == "POST" else None)).read()
            assert (answer.status, answer.getheader("Set-Cookie")) == (401, None)
    assert call(url, session).status == 200


def test_a_session_follows_its_browser_to_a_new_address_but_its_cookie_alone_does_not(site):
    need("chromium")
    ticket = site.deque.api("POST", "app-tickets", {"service": site.app})
    with chromium() as browser, browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()

        def heading_at(address, url):
            context.set_extra_http_headers({"X-Forwarded-For": address})  # as a proxy on this host says it
            page.goto(url, wait_until="commit")
            return page.get_by_role("heading").inner_text()

        assert heading_at("192.0.2.1", ticket["url"]) == "Hello from the app"
        assert heading_at("192.0.2.2", ticket["origin"]) == "Hello from the app"
        page.evaluate("localStorage.clear()")
        assert heading_at("192.0.2.3", ticket["origin"]) == f"Sign in to {site.app}"


def test_requests_wait_for_a_replica_and_a_browser_is_told_why(site):
    deque = site.deque
    url = deque("service", "up", "late", "--replicas", "1", "--", f"{deque.gate('late')}; exec {APP}").strip()
    token = bearer(deque("service", "token", "late").strip())
    ticket = deque.api("POST", "app-tickets", {"service": "late"})
    session = session_from(ticket["url"])
    assert call(f"{deque.api('POST', 'app-tickets', {'service': 'app'})['origin']}/", session).status == 401
    with closing(connect(url)) as held:
        held.request("POST", f"/{site.user}/late/echo", b"kept", token)
        page = call(f"{ticket['origin']}/", session | BROWSER)
        assert (page.status, page.getheader("Refresh"), "so far" in page.text) == (503, "1", True)
        deque.open("late")
        assert json.load(held.getresponse())["body"] == "kept"
        events = ask(held, f"{url}events", token)
        deque("service", "down", "late")
        with pytest.raises(IncompleteRead):
            events.read()
    assert call(url, token).status == 404


def test_the_address_and_sessions_outlast_the_gateway_and_the_controller(site):
    deque = site.deque
    ticket = deque.api("POST", "app-tickets", {"service": "app"})
    session, (first,) = session_from(ticket["url"]), gateways(deque)
    first.kill()
    wait_for(lambda: not alive(first.pid), "the gateway to die")
    assert call(site.url, site.token).status == 200  # it waits on the port meanwhile
    (second,) = gateways(deque)
    deque.kill_controller()
    wait_for(lambda: not alive(second.pid), "the gateway to end with the controller")
    deque.serve(*deque.flags)
    assert deque.api("GET", "services/app")["url"] == site.url
    assert call(f"{ticket['origin']}/", session).status == 200


DASHBOARD = """
import os, subprocess, sys
from jupyter_deque.payload.frameworks.dashboard import offer_dashboard
offer_dashboard("Ray dashboard", "127.0.0.1", int(os.environ["PORT"]), "rays-own")
subprocess.run(sys.argv[1:])
"""


def test_a_shared_dashboard_can_only_be_read(site):
    deque = site.deque
    job = deque.submit("-e", f"PORT={free_port()}", deque.write("dashboard.py", DASHBOARD), *APP.split())
    wait_for(lambda: deque.job(job)["dashboard"], lambda: deque.log(job))
    named, (_, cy) = {"job": job, "page": "dashboard"}, colleague(deque, "cy")
    assert cy.request("GET", f"jobs/{job}")["dashboard"] is None
    with pytest.raises(Forbidden, match="deque share"):
        cy.request("POST", "app-tickets", named)
    deque("share", job, "cy")
    assert cy.request("GET", f"jobs/{job}")["dashboard"] == "Ray dashboard"
    with pytest.raises(Forbidden, match="only they can open its editor"):
        cy.request("POST", "app-tickets", named | {"page": "editor"})
    own, shared = deque.api("POST", "app-tickets", named), cy.request("POST", "app-tickets", named)
    origin, owner, reader = own["origin"], session_from(own["url"]), session_from(shared["url"])

    for _ in range(2):
        fields = call(f"{origin}/api/jobs/", owner, "POST", b"{}").json["fields"]
        assert (fields["Authorization"], fields["Host"]) == ("Bearer rays-own", "localhost")
    assert "Hello" in call(f"{origin}/", reader).text
    assert call(f"{origin}/api/jobs/", reader).json["target"] == "/api/jobs/"
    assert call(f"{origin}/api/jobs/", reader, "POST", b"{}").status == 403
    hidden = ["api/v0/runtime_envs", "worker/traceback", "static/../api/v0/logs", "static/%2e%2e/api/v0/logs"]
    assert {call(f"{origin}/{path}", reader).status for path in hidden} == {404}
    deque("share", job, "--revoke")
    wait_for(lambda: call(f"{origin}/", reader).status == 403, "the reader to be turned away")
    deque("cancel", job)
