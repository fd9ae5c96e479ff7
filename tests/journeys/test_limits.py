"""Past each limit in docs/limits.md comes a clear refusal.

The controller, its jobs and the command all run under a cap on memory and CPU time. A refusal that came only after
the work was done would end them. The rate is tried in test_rate.py.
"""

import gzip
import json
import os
import tarfile

import pytest

from jupyter_deque.client.connection import Response
from jupyter_deque.model.errors import TooLarge
from tests.support import Deque, need

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("limits")]

MIB = 2**20
TRUE = {"command": "true"}
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20))
DEEP_NOTEBOOK = f'{{"nbformat": 4, "cells": [], "metadata": {{"a": {"[" * 500}{"]" * 500}}}}}'
LONG_ALIASES = f"description: &a {'x' * 99_000}\nargs: [{'*a, ' * 19_000}]"


@pytest.fixture(scope="module")
def deque(tmp_path_factory):
    instance = Deque(tmp_path_factory.mktemp("limits"))
    instance.command = [need("prlimit"), f"--data={768 * MIB}", "--cpu=30", *instance.command]
    instance.configure(log_cap="1MiB")
    yield instance.serve()
    instance.close()


def send(deque, method, path, body, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    with deque.connection.connect(start=False) as connection:
        connection.sendall(deque.connection.head(method, path, {"Content-Length": str(len(body))} | headers) + body)
        response = Response(connection)
        return response.status, response.json()["message"]


def script(name, text):
    origin = {"folder": "/", "python": "python3", "file": {"path": f"/{name}", "text": text}}
    return {"file": name, "origin": origin}


def notebook(cells):
    return f'{{"nbformat": 4, "metadata": {{}}, "cells": [{cells}{{}}]}}'


JOBS = {
    "values": (lambda: b'{"args": [' + b"[]," * 14 * MIB + b"[]]}", "more than 100000 values"),
    "words": (lambda: b'{"args": [' + b'"",' * MIB + b'""]}', "more than 100000 values"),
    "values in the origin": (lambda: b'{"origin": [' + b"{}," * 14 * MIB + b"0]}", "more than 100000 values"),
    "nesting": (lambda: b'{"parameters": ' + b"[" * 33 + b"]" * 33 + b"}", "deeper than 32 levels"),
    "text": (lambda: TRUE | {"after": "1," * 3 * MIB}, "more than 4 MiB of text"),
    "sweep": (lambda: TRUE | {"sweep": {"a": "1..101", "b": "1..100"}}, "10100 jobs, and the most is 10000"),
    "samples": (lambda: TRUE | {"sweep": {"a": "uniform(0,1)"}, "samples": 10**6}, "the most is 10000"),
    "ranges": (lambda: TRUE | {"sweep": {f"a{n}": "1..999999" for n in range(100)}}, "the most is 10000"),
    "axes": (lambda: TRUE | {"sweep": {f"a{n}": "1,2" for n in range(20_000)}}, "20000 axes, and the most is 100"),
    "axis": (lambda: TRUE | {"sweep": {"a": "x," * MIB}, "samples": 1}, "more than 100000 values"),
    "large points": (lambda: TRUE | {"sweep": {"a": "1..10000", "b": ["x" * MIB]}}, "the most in all is 64 MiB"),
    "large jobs": (
        lambda: TRUE | {"sweep": {"a": "1..10000"}, "parameters": {"b": "x" * MIB}},
        "the most in all is 64 MiB",
    ),
    "directives": (lambda: script("a.sh", "#SBATCH -a 1-9999\n" * 500_000), "more than 200 options"),
    "one directive": (lambda: script("a.sh", "#SBATCH " + "-H " * MIB), "or 100000 characters"),
    "notebook": (lambda: script("a.ipynb", notebook("{}," * 5 * MIB)), "more than 1000000 values"),
    "deep notebook": (lambda: script("a.ipynb", DEEP_NOTEBOOK), "deeper than 100"),
    "cells": (lambda: script("a.ipynb", notebook("{}," * 10_000)), "more than 10000 cells"),
}


@pytest.mark.parametrize(("body", "says"), JOBS.values(), ids=JOBS)
def test_a_job_past_a_limit_is_refused_and_not_stored(deque, body, says):
    before = deque.api("GET", "status")["last_event"]
    status, message = send(deque, "POST", "jobs", body())
    assert (status, says in message) == (413, True), message
    assert deque.api("GET", "status")["last_event"] == before


@pytest.mark.parametrize(("path", "size", "says"), [("jobs", 64, "at most 64 MiB"), ("snapshots", 1280, "1 GiB")])
def test_a_body_that_says_it_is_too_large_is_not_waited_for(deque, path, size, says):
    status, message = send(deque, "POST", path, b"", **{"Content-Length": str(size * MIB + 1)})
    assert (status, says in message) == (413, True), message


def test_a_body_that_does_not_say_its_size_is_not_kept(deque):
    with deque.connection.connect(start=False) as connection:
        connection.sendall(deque.connection.head("POST", "jobs", {"Transfer-Encoding": "chunked"}))
        for _ in range(800):
            connection.sendall(b"%x\r\n%s\r\n" % (MIB, b" " * MIB))
        connection.sendall(b"0\r\n\r\n")
        assert "at most 64 MiB" in Response(connection).json()["message"]


@pytest.mark.parametrize("path", ["templates/t", "environments/e"])
@pytest.mark.parametrize(
    ("text", "says"),
    [
        (ALIASES, "more than 20000 values, with its aliases expanded"),
        (LONG_ALIASES, "more than 4 MiB, with its aliases expanded"),
        ("a: " + "[" * 500_000, "deeper than 32 levels"),
        ("#" * (MIB + 1), "larger than 1 MiB"),
    ],
    ids=["aliases", "long aliases", "nesting", "size"],
)
def test_yaml_past_a_limit_is_refused(deque, path, text, says):
    status, message = send(deque, "PUT", path, {"text": text, "file_name": "a.yml"})
    assert (status, says in message) == (413, True), message


def test_a_kubeconfig_has_the_same_limits(deque):
    status, message = send(deque, "PUT", "pools/p", {"kubeconfig": ALIASES})
    assert (status, "with its aliases expanded" in message) == (413, True), message


def test_long_keys_numbers_and_blanks_are_read_in_one_pass(deque):
    text = f"command: a\nparameters:\n  a: {'1' * 400_000}x\n  b:\n    ? {'k' * 400_000}\n    : [{'1,' * 15_000}]"
    assert len(deque.api("PUT", "templates/long", {"text": text})["spec"]["parameters"]["a"]) == 400_001
    assert deque.api("POST", "previews", script("a.sh", "\n" * 5 * MIB + "#SBATCH -t 7"))["spec"]["time_limit"] == "7m"


def test_the_command_refuses_large_files_without_reading_them(deque):
    os.truncate(deque.write("large.py", ""), 2**40)
    assert "larger than 16 MiB" in deque.refused("submit", "large.py")
    assert "with its aliases expanded" in deque.refused("submit", deque.write("job.yaml", ALIASES))
    for number in range(30):
        os.truncate(deque.write(f"code/shards/{number}", ""), 50 * MIB)
    assert "up to 1 GiB" in deque.refused("submit", "--snapshot", "--", "true", cwd=deque.work / "code")


def member(name, kind=tarfile.REGTYPE, size=0, **fields):
    head = tarfile.TarInfo(name)
    head.type, head.size, head.pax_headers = kind, size, fields
    return head.tobuf()


ARCHIVES = {
    "compressed": (lambda: gzip.compress(member("a", size=MIB) + bytes(2 * MIB)), "uncompressed tar archive"),
    "sparse": (
        lambda: member("a", **{"GNU.sparse.map": "0,0", "GNU.sparse.size": str(2**50)}),
        "more than its own size",
    ),
    "header": (lambda: member("a", tarfile.GNUTYPE_LONGNAME, size=2**32), "a header of more than"),
    "files": (lambda: member("d/" * 999 + "a", tarfile.SYMTYPE) * 101, "more than 100000 files"),
}


@pytest.mark.parametrize(("content", "says"), ARCHIVES.values(), ids=ARCHIVES)
def test_an_archive_that_would_swell_fails_its_job_alone(deque, content, says):
    with deque.write("archive", content() + bytes(1024)).open("rb") as file:
        packed = {"key": deque.api("POST", "snapshots", file=file)["key"], "root": str(deque.work)}
    variables = {name: deque.env[name] for name in ("PATH", "TEST_MARK")}
    origin = {"folder": str(deque.work), "python": "python3", "variables": variables, "packed": packed}
    job = deque.api("POST", "jobs", TRUE | {"source": {"snapshot": True}, "origin": origin})
    deque.until(job["id"], "failed")
    log = deque.log(job["id"])
    assert (log.startswith("Could not unpack the snapshot: "), says in log) == (True, True), log


def test_a_log_stops_growing_and_its_job_runs_on(deque):
    log = deque.succeed("--", "head -c 100M /dev/zero; echo done")
    assert (len(log) < 1.1 * MIB, log.endswith("done\n"), "reached its cap" in log) == (True, True, True)


def test_a_user_has_only_so_many_jobs(idle):
    idle.configure(max_jobs_per_user=3)
    held = {"command": "true {a}", "hold": True}
    first, _ = idle.serve().api("POST", "jobs", held | {"sweep": {"a": "1,2"}})
    with pytest.raises(TooLarge, match=r"\b3\b"):
        idle.api("POST", "jobs", held | {"sweep": {"a": "1,2"}})
    assert idle.api("POST", "jobs", held, headers={"Idempotency-Key": "k"})["id"] == 3
    assert idle.api("POST", "jobs", held, headers={"Idempotency-Key": "k"})["id"] == 3
    assert "max_jobs_per_user" in idle.refused("submit", "--", "true")
    assert "max_jobs_per_user" in idle.refused("rerun", 3)
    idle("cancel", first["id"])
    assert idle.api("POST", "jobs", held)["id"] == 4
