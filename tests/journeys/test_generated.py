"""Requests that schemathesis makes up from the OpenAPI description. None may meet a bug, or an undescribed answer.

The controller can neither dial nor run what they name: it has no network, no port for new nodes to join by, and
one node, which is drained. GENERATED_REQUESTS=500 makes it a long run, with that many for each route.
"""

import http.client
import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from requests import Session
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse

from jupyter_deque.controller.api.openapi import ROUTES
from jupyter_deque.model.node import NodeSettings
from tests.support import Deque, need

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("generated")]

REQUESTS = int(os.environ.get("GENERATED_REQUESTS", 4))
LEFT_OUT = {
    "resume_node": "jobs would start",
    "stop_controller": "nothing would answer",
    "follow_events": "its answer never ends",
    "get_installer": "it takes no input, and seconds",
}
NAMES = ["here", "default", "spare", "gpu-1", "ours"]
SOUND = {"submit_job": {"command": "true"}, "set_template": {"spec": {}}}


class OverSocket(HTTPAdapter):
    def __init__(self, deque):
        super().__init__()
        self._deque = deque

    def send(self, request, **_):
        with closing(http.client.HTTPConnection("deque")) as connection:
            connection.sock = self._deque.connection.connect(start=False)
            connection.sock.settimeout(60)
            connection.request(request.method, request.path_url, request.body, request.headers)
            answer = connection.getresponse()
            raw = HTTPResponse(answer, answer.getheaders(), answer.status, preload_content=False)
            response = self.build_response(request, raw)
            assert response.content is not None  # read before the socket closes
            return response


@pytest.fixture(scope="module")
def deque(tmp_path_factory):
    if os.geteuid():
        pytest.skip("needs root, for a network namespace")
    with closing(Deque(tmp_path_factory.mktemp("generated"))) as deque:
        deque.env = {name: text for name, text in deque.env.items() if not name.startswith("KUBERNETES_")}
        deque.command = [need("unshare"), "--net", *deque.command]
        deque.serve("--name", "here", "--gpu-ids", "0,1", "--cpus", 8)
        assert os.readlink(f"/proc/{deque.pid()}/ns/net") != os.readlink("/proc/self/ns/net")
        deque.api("POST", "nodes/here/drain")
        deque.api("POST", "jobs", {"command": "true", "environment": {"requirements": ["--no-index"]}})
        yield deque
        assert not any(job["attempts"] for job in deque.api("GET", "jobs?all=1"))
        assert list(deque.home.glob("tasks/*/task.json")) == []


@pytest.fixture(scope="module")
def operations(deque):
    import schemathesis  # slow to import

    schemathesis.serializer.alias("application/x-tar", "application/octet-stream")
    schema = schemathesis.openapi.from_dict(deque.api("GET", "openapi.json"))
    return {route.function.__name__: schema[f"/api/v1/{route.path}"][route.method] for route in ROUTES}


@pytest.fixture
def job_ids(deque):
    """A new sweep's, whatever earlier requests did to the jobs, the node and the queues."""
    deque.api("PUT", "nodes/here", dict.fromkeys(NodeSettings.model_fields))
    deque.api("PUT", "queues/kept", {})
    jobs = deque.api("POST", "jobs", {"command": "echo {n}", "queue": "kept", "sweep": {"n": [1, 2, 3]}})
    deque.api("POST", f"jobs/{jobs[-1]['id']}/cancel")
    return [job["id"] for job in jobs]


def aimed(case, name, job_ids, draw):
    """At what exists, and with fewer fields, or nearly all would be refused as malformed."""
    for key, known in (("id", st.sampled_from(job_ids)), ("name", st.sampled_from(NAMES))):
        if key in (case.path_parameters or {}) and draw(st.integers(0, 3)) < 3:
            case.path_parameters[key] = draw(known)
    if isinstance(case.body, dict) and case.body and draw(st.booleans()):
        kept = draw(st.lists(st.sampled_from(sorted(case.body)), max_size=2))
        case.body = SOUND.get(name, {}) | {key: case.body[key] for key in kept}
    for key in {"wait", "follow"} & set(case.query or ()):  # no job ever ends here
        case.query[key] = "0" if key == "follow" else f"-{case.query[key]}"
    return case


@pytest.mark.parametrize("name", sorted({route.function.__name__ for route in ROUTES} - LEFT_OUT.keys()))
def test_no_request_meets_a_bug(deque, operations, job_ids, name):
    from schemathesis import GenerationMode, checks

    checks.load_all_checks()
    wanted = checks.CHECKS.get_by_names(
        ["not_a_server_error", "content_type_conformance", "response_schema_conformance"]
    )
    session = Session()
    session.trust_env = False
    session.mount("http://", OverSocket(deque))
    modes = [operations[name].as_strategy(generation_mode=mode) for mode in GenerationMode]

    @settings(max_examples=REQUESTS, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.one_of(modes), st.data())
    def call(case, data):
        aimed(case, name, job_ids, data.draw).call_and_validate("http://deque", session=session, checks=wanted)

    call()
