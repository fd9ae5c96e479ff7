"""The HTTP API and the Python client."""

import json
import os
import sys
from datetime import timedelta

import pytest

from jupyter_deque import Client, DequeError
from jupyter_deque.client.connection import Response
from jupyter_deque.jupyter.kernel_sync import changing_templates


def raw(deque, method, path, body=b"", **headers):
    with deque.connection.connect(start=False) as connection:
        connection.sendall(deque.connection.head(method, path, {"Content-Length": str(len(body))} | headers) + body)
        response = Response(connection)
        return response.status, response.json()


def events(response):
    for chunk in response.chunks():
        yield from (json.loads(line[6:]) for line in chunk.splitlines() if line.startswith(b"data: "))


@pytest.fixture
def client(common, monkeypatch):
    monkeypatch.setattr(os, "environ", common.env | {"PATH": "/usr/bin:/bin"})
    monkeypatch.chdir(common.work)
    return Client()


@pytest.mark.slow
def test_the_description_is_valid_openapi(common):
    from openapi_spec_validator import validate  # slow to import

    description = common.api("GET", "openapi.json")
    validate(description)
    assert "201" in description["paths"]["/api/v1/jobs"]["post"]["responses"]


def test_a_bare_spec_is_a_job_and_a_key_makes_it_one_job(common):
    common.write("here.py", "import os; print(os.getcwd())")
    body = json.dumps({"file": "here.py", "work_dir": str(common.work), "resources": {"gpus": 1}}).encode()
    (status, first), (_, second) = (raw(common, "POST", "jobs", body, **{"Idempotency-Key": "k"}) for _ in "12")
    assert (status, first["id"]) == (201, second["id"])
    common.until(first["id"], "succeeded")
    assert common.log(first["id"]) == f"{common.work}\n"
    assert raw(common, "POST", "jobs", b'{"command": "true"}', **{"Idempotency-Key": "k"})[0] == 409


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "says"),
    [
        ("POST", "jobs", b"{", 400, "not sound JSON"),
        ("POST", "jobs", b"[]", 400, "must be a JSON object"),
        ("POST", "jobs", b'{"comand": "x"}', 400, 'Did you mean "command"?'),
        ("POST", "jobs", b'{"command": "a\\u0000"}', 400, "NUL"),
        ("POST", "jobs", b'{"command": "\\ud800"}', 400, "not UTF-8"),
        ("POST", "jobs", b'{"command": "x", "parameters": {"a": NaN}}', 400, "Give it as text"),
        ("POST", "jobs", b'{"parameters": ' + b"[" * 50 + b"]" * 50 + b"}", 413, "deeper than 32"),
        ("POST", "jobs", b"[" * 100_000, 413, "deeper than 32"),
        ("POST", "jobs", b'{"parameters": ' + b"[" * 32 + b"]" * 32 + b"}", 413, "deeper than 32"),
        ("POST", "jobs", b'{"file": "/nonexistent.py"}', 400, "There is no file"),
        ("GET", "jobs/99999999999999999999", b"", 404, "not a job id"),
        ("GET", "jobs?limt=1", b"", 400, 'Did you mean "limit"?'),
        ("PUT", "jobs", b"", 405, "takes GET, POST"),
        ("GET", "nothing", b"", 404, "openapi.json"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_are_a_message_with_a_fitting_status(common, method, path, body, status, says):
    answer = raw(common, method, path, body)
    assert (answer[0], says in answer[1]["message"]) == (status, True), answer


def test_an_oversized_request_is_refused_before_it_is_read(common):
    assert raw(common, "POST", "jobs", **{"Content-Length": str(2**40)})[0] == 413


def test_a_client_that_is_still_sending_gets_its_refusal_and_no_broken_pipe(common):
    assert raw(common, "PUT", "jobs", b" " * 2**20)[0] == 405


def test_only_plain_files_inside_the_output_folder_are_served(common):
    common.until(job_id := common.submit("--", "cd $DEQUE_OUTPUT; mkfifo fifo; ln -s ../log link"), "succeeded")
    for name in ("fifo", "link", "..%2Flog", "%2Fetc%2Fhostname", "%00"):
        assert raw(common, "GET", f"jobs/{job_id}/outputs/{name}")[0] == 404


def test_events_are_numbered_live_and_replayed_after_a_restart(deque):
    def states(stream):
        seen = []
        for event in events(stream):
            seen += [(event["sequence"], event["state"])] if event["kind"] == "job" else []
            if event["state"] == "succeeded":
                return seen
        return seen

    live = deque.connection.open("GET", "events?after=0")
    deque.until(deque.submit("--", deque.gate("events")), "running")
    deque.open("events")
    assert states(live) == [(1, "pending"), (2, "starting"), (3, "running"), (4, "succeeded")]
    deque.kill_controller()
    deque("list")
    assert states(deque.connection.open("GET", "events?after=2")) == [(3, "running"), (4, "succeeded")]
    assert next(events(deque.connection.open("GET", "events?after=99")))["kind"] == "reset"


def test_a_jupyter_server_hears_of_templates_and_not_of_jobs(common):
    since = common.api("GET", "status")["last_event"]
    live, readings = common.connection.open("GET", "events?kind=catalog"), changing_templates(common.connection)
    assert "heard" not in [template["name"] for template in next(readings)]
    common.until(common.api("POST", "jobs", {"command": "true"})["id"])
    common.api("PUT", "templates/heard", {"spec": {}})
    assert "heard" in [template["name"] for template in next(readings)]
    replayed = common.connection.open("GET", f"events?kind=catalog&after={since}")
    assert [next(events(stream))["kind"] for stream in (live, replayed)] == ["catalog"] * 2


def test_the_client_runs_this_python_and_gives_a_handle(client, common):
    common.write("train.py", "import os, sys; print(sys.executable); open(os.environ['DEQUE_OUTPUT'] + '/m', 'w')")
    job = client.submit("python train.py", templates=["gpu-1", "cpu-small"], gpus=1, time=timedelta(hours=2))
    assert (job.wait(timeout=60).state, job.exit_code, job.ended) == ("succeeded", 0, True)
    assert job.logs() == f"{os.path.dirname(sys.executable)}/python\n"
    assert (job.info()["template"], job.info()["spec"]["time_limit"]) == ("gpu-1", "2h")
    assert (job.outputs(), job.fetch("got")) == (["m"], ["got/m"])
    assert "".join(client.submit("train.py").follow()) == f"{sys.executable}\n"
    again = job.rerun(name="again").wait("1m")
    assert [listed.name for listed in client.jobs(limit=1)] == [client.job(again.id).name] == ["again"]


def test_the_client_times_out_cancels_and_raises_refusals(client):
    job = client.submit(["sleep", "999"], env={"A": 1})
    with pytest.raises(TimeoutError, match="is still"):
        job.wait(timeout=0.05)
    assert job.cancel().wait().state == "cancelled"
    with pytest.raises(DequeError, match='Did you mean "gpus"'):
        client.submit("true", gpu=1)
    with pytest.raises(DequeError, match="Use --gpus 2"):
        client.submit("true", gpus=3)
