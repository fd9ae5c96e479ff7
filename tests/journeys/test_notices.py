"""Notices, to a real mail server and a real web server on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from tests.support import wait_for
from tests.support.mail import Mailbox

pytestmark = pytest.mark.slow


@pytest.fixture
def silent():
    """A port that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(server.posts) <= server.failures else 204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.failures, server.url = [], 0, f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_dead_mail_server_delays_no_job_and_the_mail_comes_later(idle, silent):
    port = silent.getsockname()[1]
    idle.configure(smtp_host="127.0.0.1", smtp_port=port, email_domain="example.org")
    idle.until(idle.submit("--notify", "failure", "--name", "é\r\nBcc: x@example.org", "--", "exit 3"), "failed")
    assert idle.succeed("--notify", "failure", "--", "echo", "on") == "on\n"
    idle("stop")
    silent.close()
    server = Controller(mailbox := Mailbox(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    try:
        idle.succeed("--notify-to", "me@example.org", "--", "true")
        wait_for(lambda: len(mailbox) == 2, "both mails")
    finally:
        server.stop()
    (to, failure), (other_to, end) = mailbox
    assert (to, other_to) == ([f"{idle.json('status')['user']}@example.org"], ["me@example.org"])
    assert (failure["Subject"], failure["Bcc"]) == ("[Deque] Job 1 (é\\r Bcc: x@example.org) failed.", None)
    assert "Exited with code 3." in failure.get_content()
    assert end["Subject"] == "[Deque] Job 3 (true) succeeded."


def test_webhooks_tell_of_preemption_the_nearing_limit_and_the_end(idle, webhook):
    idle.configure(gpu_ids=["0"], webhook_url=webhook.url)
    options = ["--queue", "spare", "--gpus", 1, "--notify", "preemption,limit,end", "--name", "<b>"]
    job_id = idle.submit(
        *options, "--time", "1h", "--warning", "3599s", "--", f"test $DEQUE_ATTEMPT = 2 || {{ {idle.gate('never')}; }}"
    )
    wait_for(lambda: webhook.posts, "the notice of the limit")
    idle.succeed("--gpus", 1, "--", "true")
    wait_for(lambda: webhook.posts[-1]["occasion"] == "end", "the notice of the end")
    assert [(post["occasion"], post["job"]) for post in webhook.posts[:2]] == [
        ("limit", job_id),
        ("preemption", job_id),
    ]
    assert (webhook.posts[-1]["text"], webhook.posts[-1]["name"]) == ("Job 1 (&lt;b&gt;) succeeded.", "<b>")


def test_a_sweep_ends_with_one_notice_which_is_tried_again(deque, webhook):
    webhook.failures = 1
    deque("submit", "--sweep", "a=1..3", "--notify-to", webhook.url, "--", "echo {a}")
    wait_for(lambda: len(webhook.posts) == 2, "a second try")
    assert webhook.posts[0] == webhook.posts[1]
    assert webhook.posts[0]["text"] == "Sweep s1 has ended: 3 succeeded."


def test_a_notice_with_nowhere_to_go_is_pointed_out(common):
    assert "No notice will be sent" in common.call("run", "--notify", "end", "--", "true").stderr
    assert "no mail server" in common.refused("submit", "--notify-to", "me@example.org", "--", "true")
    assert 'Did you mean "failure"?' in common.refused("submit", "--notify", "failrue", "--", "true")
