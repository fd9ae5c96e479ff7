"""The task file, on a machine and in a pod, and the tasks that an upgrade finds not yet started."""

import asyncio
import base64
import getpass
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from jupyter_deque.backends.base import Assignment
from jupyter_deque.backends.kubernetes import manifests
from jupyter_deque.backends.kubernetes.objects import PROTOCOL_LABEL, read_pod
from jupyter_deque.backends.kubernetes.pod_task import UPGRADED, PodTask
from jupyter_deque.backends.kubernetes.pods import Pods
from jupyter_deque.backends.kubernetes.selection import only
from jupyter_deque.backends.staging import Staging
from jupyter_deque.model.environment import SecurityContext
from jupyter_deque.model.node import Node
from jupyter_deque.model.pool import Kubernetes
from jupyter_deque.model.resources import Placement, Resources
from jupyter_deque.node.machine import Machine
from jupyter_deque.node.settings import MachineSettings
from jupyter_deque.protocol.task_file import PodTaskFile, TaskFile
from jupyter_deque.protocol.tasks import Launch, Order, Place, PodRequest
from tests.unit.running import finish

(RELEASED,) = (Path(__file__).parents[1] / "stored/format-3").glob("tasks/*/task.json")
CONTEXT = manifests.ClusterContext(
    settings=Kubernetes(),
    store_id="s",
    owner="o",
    node_prefix="k/",
    start_deadline_s=60,
    build_time_limit_s=60,
    log_cap_bytes=1000,
)
REQUEST = PodRequest(
    user="ada",
    image=None,
    resources=Resources(),
    placement=Placement(),
    requested_millicpus=1,
    security=SecurityContext(),
    pull_secrets=[],
    mounts=[],
    gpu_ids=[],
    grace_s=1,
    is_interactive=False,
)


def order_to(*argv, output="/deque/output"):
    launch = Launch(user=getpass.getuser(), argv=list(argv), work_dir="/", variables={}, output=output, grace_s=1)
    return Order(place=Place("jobs", "1"), node="k/one", time_limit_s=60, launch=launch)


def test_a_released_task_file_has_every_field():
    assert json.loads(RELEASED.read_text()).keys() >= TaskFile.__required_keys__


def test_a_pod_gets_the_same_file_with_its_own_fields_added():
    secret = manifests.secret_of(CONTEXT, order_to("true"), "uid")
    task = json.loads(base64.b64decode(secret["data"]["task.json"]))
    assert task.keys() == PodTaskFile.__required_keys__ | {"saves_reported_in", "passes_stop_on", "code"}
    assert (task["argv"], task["log"], task["in_container"]) == (["true"], "/deque/kept/log", False)


def test_a_task_that_was_written_before_an_upgrade_but_never_started_runs_once_as_it_is_ordered_now(tmp_path):
    (folder := tmp_path / "tasks/s-jobs-1-1-0").mkdir(parents=True)
    own = {name: str(tmp_path / name) for name in ("log", "output", "sockets")}
    stale = json.loads(RELEASED.read_text()) | own | {"argv": ["/has/moved"], "work_dir": "/"}
    (folder / "task.json").write_text(json.dumps(stale))
    order = order_to("/bin/sh", "-c", f"echo ran >> {tmp_path}/runs", output=own["output"])
    settings = MachineSettings(
        switch_timeout_s=1,
        node=Node(name="one", cpus=1, memory_bytes=1),
        gpu_ids=[],
        pretend_gpus=0,
        ignored_gpu_programs=[],
        gpu_lock_folder=str(tmp_path),
        log_cap_bytes=1000,
        start_deadline_s=60,
        container_engine="",
        container_network="",
    )

    async def run():
        changed = asyncio.Event()
        machine = Machine(tmp_path, "s", settings, changed.set)
        await machine.start()
        try:
            machine.sync({order.key: order})
            while not (result := machine.reports[order.key].result):
                await changed.wait()
                changed.clear()
            return result.cause, result.exit_code
        finally:
            machine.close()

    assert finish(run()) == ("exited", 0)
    assert (tmp_path / "runs").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("is_outdated", "message", "made"),
    [
        pytest.param(True, UPGRADED, [], id="made before an upgrade: its job goes back to the queue"),
        pytest.param(False, None, ["Secret"], id="made before a restart: it is waited for"),
    ],
)
def test_a_pending_pod(tmp_path, is_outdated, message, made):
    order, calls = order_to("true"), []
    manifest = manifests.pod_of(CONTEXT, order, REQUEST, nodes=only("one"), name=CONTEXT.pod_name(order))
    manifest["metadata"] |= {"namespace": "n", "uid": "u"}
    if is_outdated:
        del manifest["metadata"]["labels"][PROTOCOL_LABEL]

    async def call(method, path, body):
        calls.append(body["kind"])
        return body

    async def first_report():
        pods, pod, reported, is_listed = (
            Pods(SimpleNamespace(call=call)),
            read_pod(manifest),
            asyncio.Event(),
            asyncio.Event(),
        )
        pods.known[pod.name] = pod
        is_listed.set()
        nodes = SimpleNamespace(whereabouts=lambda *_: {}, pinned=lambda node: "one")
        cluster = SimpleNamespace(context=CONTEXT, pods=pods, nodes=nodes, is_listed=is_listed)
        staging = Staging(account="", owner=None, reserve=int, log=tmp_path / "log", store=None, store_there="")
        task = PodTask(
            cluster, Assignment(order=order, backend="k", staging=staging, pod=REQUEST), lambda _: reported.set()
        )
        await reported.wait()
        task.close(for_good=False)
        return task.report

    result = finish(first_report()).result
    assert (result and (result.cause, result.message), calls) == (message and ("gpu_taken", message), made)
