"""`-e NAME`, and that no value shows in `ps`."""

import base64
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from tests.support import command_of
from tests.support.kernels import kernel

SECRET = "s3cret =, \n$x"


def test_a_bare_name_takes_the_callers_value_to_no_command_line(common):
    job_id = common.submit(
        "-e",
        "KEY",
        "-e",
        "EMPTY",
        "--",
        f'echo "[$KEY][${{EMPTY?}}]"; {common.gate("seen")}',
        env={"KEY": SECRET, "EMPTY": ""},
    )
    common.until_logged(job_id, f"[{SECRET}][]")
    lines = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
    common.open("seen")
    assert ([line for line in lines if SECRET in line], any("seen.open" in line for line in lines)) == ([], True)
    assert "EMPTY" in common.until(job_id, "succeeded")["spec"]["environment"]["variables"]


def test_a_name_that_is_not_set_is_refused(common):
    for words in (("submit", "-e", "NOT_SET", "--", "true"), ("pool", "set", "default", "-e", "NOT_SET")):
        assert "NOT_SET is not set here" in common.refused(*words)


@pytest.mark.slow
def test_python_and_the_magics_take_it_too(common):
    # A job inherits no variable that starts so, which leaves -e as the only way in.
    script = "from jupyter_deque import Client; print(Client().submit('printenv JPY_KEY', env=['JPY_KEY']).id)"
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=common.env | {"JPY_KEY": "one"},
        cwd=common.work,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    common.until(job_id := int(done.stdout), "succeeded")
    assert common.log(job_id) == "one\n"
    with kernel(common, "python3") as run:
        run("%load_ext jupyter_deque\nimport os; os.environ['JPY_KEY'] = 'two'")
        run("%%deque -e JPY_KEY\nimport os; found = os.environ['JPY_KEY']")
        assert run("print(found)") == "two\n"


@pytest.mark.parametrize("words", [("login", "{}"), ("setup", "agent", "--url", "{}"), ("agent", "--url", "{}")])
def test_a_token_is_off_the_command_line_before_it_is_used(idle, words):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        process = idle.start(*(word.format(url) for word in words), "--token", "deque_1_s3cret")
        server.settimeout(60)
        with server.accept()[0] as caller:
            assert b"Bearer deque_1_s3cret" in caller.recv(2000)
            assert "s3cret" not in " ".join(psutil.Process(process.pid).cmdline())
            process.terminate()
            process.wait()


def test_a_repositorys_password_reaches_its_server_and_no_command_line_of_gits(common):
    heard = []

    class Repository(BaseHTTPRequestHandler):
        def do_GET(self):
            gits = [command_of(process) for process in common.processes() if process.info["name"].startswith("git")]
            heard.append((self.headers["Authorization"], bool(gits), "s3cret" in str(gits)))
            self.send_response(404 if self.headers["Authorization"] else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Repository) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            common.refused("submit", "--git", f"http://me:s3cret%40x@127.0.0.1:{server.server_port}/repo@main", "a.py")
        finally:
            server.shutdown()
    assert heard[-1] == (f"Basic {base64.b64encode(b'me:s3cret@x').decode()}", True, False)
