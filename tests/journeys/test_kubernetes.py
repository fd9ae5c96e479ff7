"""Kubernetes pools, on a real cluster of two nodes with four declared GPUs each."""

import ipaddress
import json
import os
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from jupyter_deque.backends.kubernetes.rights import IN_NAMESPACE
from jupyter_deque.client.datasets import set_dataset
from tests.support import cluster as clusters
from tests.support import need, wait_for
from tests.support.notebooks import notebook
from tests.support.ports import free_port

cluster = clusters.cluster
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]
SMALL = ("--cpus", "0.1")
PRODUCT, MEMORY = "nvidia.com/gpu.product", "nvidia.com/gpu.memory"
RULES = [{"apiGroups": [""], "resources": [what], "verbs": list(verbs)} for what, verbs in IN_NAMESPACE.items()]


class Cloud:
    def __init__(self, deque, cluster):
        self.deque, self.cluster, self.namespace = deque, cluster, cluster.namespace()

    def add(self, *flags, name="cloud", kubeconfig=None):
        where = ("--kubeconfig", kubeconfig or self.cluster.kubeconfig, "--namespace", self.namespace)
        return ("pool", "add", name, *where, "--image", self.cluster.image, *flags)

    def start(self, *flags, **settings):
        self.deque.configure(**settings)
        self.deque.serve("--no-local")(*self.add(*flags))
        return self.deque

    def kubectl(self, *args, **settings):
        return self.cluster.kubectl("--namespace", self.namespace, *args, **settings)

    def pod(self, job_id):
        def find():
            return self.cluster.get("pods", f"--selector=deque.jupyter.org/job={job_id}", namespace=self.namespace)[
                "items"
            ]

        return wait_for(find, f"the pod of job {job_id}")[-1]

    def foreign_pod(self, name, node, gpus):
        resources = {"limits": {"nvidia.com/gpu": gpus}}
        container = {"name": "a", "image": self.cluster.image, "command": ["sleep", "999"], "resources": resources}
        spec = {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 1}
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}, self.namespace
        )

    def claim(self, name, owner=1000, mode=0o755):
        """Its folder on this machine. As on NFS, fsGroup does nothing there."""
        folder = Path(tempfile.mkdtemp(dir=self.deque.work.parent))
        os.chown(folder, owner, owner)
        folder.chmod(mode)
        common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = common | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder)}}
        about = {"name": f"{self.namespace}-{name}"}
        self.cluster.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": about, "spec": volume})
        claim = common | {"volumeName": about["name"], "resources": {"requests": {"storage": "1Gi"}}}
        manifest = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim}
        self.cluster.apply(manifest, self.namespace)
        self.kubectl("wait", f"pvc/{name}", "--for=jsonpath={.status.phase}=Bound", "--timeout=90s")
        return folder

    def nothing_is_left(self):
        def ours():
            kinds = "pods,secrets,services,networkpolicies"
            return self.kubectl("get", kinds, "--selector=deque.jupyter.org/owner", "--output=name")

        wait_for(lambda: not ours(), ours)


@pytest.fixture
def cloud(idle, cluster):
    yield (made := Cloud(idle, cluster))
    idle.close()
    cluster.delete_namespace(made.namespace)


def node_of(deque, job_id):
    return deque.job(job_id)["attempts"][-1]["tasks"][0]["node"]


def token_of(cluster):
    return cluster.kubeconfig.read_text().split('token: "')[1].partition('"')[0]


def test_a_cluster_that_cannot_be_used_is_refused_with_what_it_lacks(cloud, cluster):
    deque = cloud.deque.serve()
    weak = cluster.account(cloud.namespace, RULES[:2])
    said = deque.refused(*cloud.add(kubeconfig=weak))
    assert "get pods/portforward, create secrets" in said
    assert "it lacks: list nodes" in said
    assert "no namespace absent" in deque.refused(*cloud.add("--namespace", "absent"))
    config = json.loads(weak.read_text())
    config["users"][0]["user"] = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "absent-plugin"}}
    said = deque.refused(*cloud.add(kubeconfig=deque.write("plugin.yaml", json.dumps(config))))
    assert "absent-plugin is not on the controller's PATH" in said


def test_one_command_adds_a_cluster_and_a_notebook_runs_there(cloud, cluster):
    deque = cloud.deque.serve("--gpu-ids", "0", "--name", "ours")
    bare = deque.write("bare.yaml", cluster.kubeconfig.read_text().replace("https://", ""))
    deque(*cloud.add("--image", cluster.notebook_image, "--provider", "rig", kubeconfig=bare))
    assert "a pool cloud already" in deque.refused(*cloud.add())
    assert "gpu-4" in [template["name"] for template in deque.json("template", "list")]
    assert token_of(cluster) not in json.dumps([deque.json("pool", "show", "cloud"), deque.json("pool", "list")])

    deque.write("train.ipynb", notebook("import os; print('on', os.environ['DEQUE_NODE'], os.getuid())"))
    run = deque.call("run", "-t", "gpu-1", *SMALL, "--pool", "cloud", "train.ipynb")
    assert (run.returncode, "on node1 1000" in run.stdout) == (0, True), run
    assert [file["path"] for file in deque.api("GET", "jobs/1/outputs")] == ["train.ipynb"]


def test_a_job_falls_back_to_a_cluster_which_is_then_deleted_only_by_force(cloud, cluster):
    deque = cloud.deque.serve("--gpu-ids", "0", "--name", "ours")
    deque(*cloud.add())
    for name, pool in (("here", "default"), ("there", "cloud")):
        deque.api(
            "PUT", f"templates/{name}", {"spec": {"resources": {"gpus": 1, "cpus": 0.1}, "placement": {"pool": pool}}}
        )
    jobs = [deque.submit("-t", "here,there", "--", "sleep 999") for _ in range(2)]
    assert [deque.until(job, "running")["template"] for job in jobs] == ["here", "there"]
    assert "runs 1 job" in deque.refused("pool", "delete", "cloud", "--confirm", "cloud")
    assert "--confirm cloud" in deque.refused("pool", "delete", "cloud", "--force", stdin=subprocess.DEVNULL)
    deque("pool", "delete", "cloud", "--force", "--confirm", "cloud")
    deque.until(jobs[1], "failed")
    assert not any(token_of(cluster).encode() in path.read_bytes() for path in deque.home.glob("deque.sqlite*"))
    cloud.nothing_is_left()


def test_the_retry_of_a_deleted_pools_job_waits_until_its_pod_is_gone(cloud):
    cloud.deque.configure(retry_backoff="0.01s")
    deque = cloud.deque.serve("--name", "ours", "--gpu-ids", "none", "--cpus", "1")
    deque(*cloud.add())
    deque("node", "drain", "ours")
    job_id = deque.submit(*SMALL, "--retries", 1, "--", "[ $DEQUE_ATTEMPT = 2 ] || { echo up; sleep 999; }")
    deque.until_logged(job_id, "up")
    deque("node", "resume", "ours")
    pod = cloud.pod(job_id)["metadata"]["name"]

    def set_finalizers(*names):
        cloud.kubectl("patch", "pod", pod, "--type=merge", "--patch", json.dumps({"metadata": {"finalizers": names}}))

    set_finalizers("example.org/keep")
    try:
        deque("pool", "delete", "cloud", "--force", "--confirm", "cloud")
        deque.succeed(*SMALL, "--", "true")
        assert "may still run on pool cloud" in deque.job(job_id)["reason"]
    finally:
        set_finalizers()
    assert node_of(deque, deque.until(job_id, "succeeded")["id"]) == "ours"


def test_every_field_of_a_template_arrives(cloud, cluster):
    data, claimed = cloud.deque.work.parent / "data", cloud.claim("home-root", owner=1234)
    (data / "root").mkdir(parents=True)
    (data / "root/f").write_text("from the host\n")
    more = {"rdma/hca": "1k", "habana.ai/gaudi": "2"}
    cluster.kubectl(
        "patch",
        "node/node2",
        "--subresource=status",
        "--type=merge",
        "-p",
        json.dumps({"status": {"capacity": more, "allocatable": more}}),
    )
    cluster.kubectl("label", "--overwrite", "node/node2", "node.kubernetes.io/instance-type=big", "disk=ssd")
    deque = cloud.start("--pull-secret", "ours", "-e", "OF_POOL=a")
    # Its image comes late. The kubelet's pause before it looks again passes while the rest is checked.
    late = deque.submit(*SMALL, "--image", (image := f"localhost/{cloud.namespace}:1"), "--", "true")
    wait_for(lambda: f"Cannot get the image {image}" in deque.job(late)["reason"], lambda: deque.job(late))
    cluster.tag(cluster.image, image, node_of(deque, late))
    template = f"""
resources: {{gpus: 2, cpus: 250m, memory: 512Mi, hpus: 1, custom: {{rdma/hca: 1}}, shm: 2Gi}}
placement: {{labels: {{disk: ssd}}, instance_type: big, tolerations: ["lab=vision:NoSchedule"]}}
environment: {{pull_secrets: [theirs], variables: {{KEY: hidden-words}}}}
security_context: {{capabilities: [IPC_LOCK], run_as_user: 1234}}
bind_mounts: ["{data}/{{user}}:/data:ro", "claim:home-{{user}}/sub:results"]
"""
    deque("template", "set", "all", deque.write("all.yaml", template))
    line = "cat /data/f; id -u; echo $KEY $OF_POOL $CUDA_VISIBLE_DEVICES; echo kept >results/f; "
    line += "head -c 256M /dev/zero >/dev/shm/a; ls /var/run/secrets 2>/dev/null; echo up; sleep 999"
    deque.until_logged(job_id := deque.submit("-t", "all", "--", line), "up\n")
    assert deque.log(job_id) == "from the host\n1234\nhidden-words a 0,1\nup\n"
    assert (claimed / "sub/f").read_text() == "kept\n"
    spec = (pod := cloud.pod(job_id))["spec"]
    wanted = {"cpu": "250m", "memory": "512Mi", "nvidia.com/gpu": "2", "habana.ai/gaudi": "1", "rdma/hca": "1"}
    assert (spec["containers"][0]["resources"]["limits"], spec["nodeName"]) == (wanted, "node2")
    assert spec["containers"][0]["securityContext"]["capabilities"] == {"add": ["IPC_LOCK"], "drop": ["ALL"]}
    assert {"key": "lab", "operator": "Equal", "value": "vision", "effect": "NoSchedule"} in spec["tolerations"]
    assert {"medium": "Memory", "sizeLimit": "2Gi"} in [volume.get("emptyDir") for volume in spec["volumes"]]
    assert [secret["name"] for secret in spec["imagePullSecrets"]] == ["ours", "theirs"]
    assert "hidden-words" not in json.dumps(pod)
    assert deque.succeed(*SMALL, "--", 'echo "$NVIDIA_VISIBLE_DEVICES[$CUDA_VISIBLE_DEVICES]"') == "void[]\n"
    assert len(deque.until(late, "succeeded")["attempts"]) == 1
    huge = deque.submit(*SMALL, deque.write("h.yaml", "command: 'true'\nresources: {hugepages: 64Mi}"))
    assert cloud.pod(huge)["spec"]["containers"][0]["resources"]["limits"]["hugepages-2Mi"] == "64Mi"


def test_capacity_counts_other_pods_taints_and_cordons_and_gpus_are_packed(cloud, cluster):
    cloud.foreign_pod("theirs", "node2", 3)
    deque = cloud.start()
    assert [gpu["state"] for gpu in deque.json("gpus") if gpu["node"] == "node2"].count("outside") == 3
    deque.until(first := deque.submit("--gpus", 1, *SMALL, "--", "sleep 999"), "running")
    assert node_of(deque, first) == "node2"
    try:
        cluster.kubectl("taint", "node", "node1", "lab=vision:NoSchedule")
        cluster.kubectl("cordon", "node1")
        wait_for(lambda: deque.json("node", "show", "node1")["state"] == "drained", "the cordon to show")
        plain, tolerant = (
            deque.submit("--gpus", 2, *SMALL, *more, "--", "true") for more in ((), ("--tolerate", "lab"))
        )
        cluster.kubectl("uncordon", "node1")
        deque.until(tolerant, "succeeded")
        assert "3 used from outside" in deque.job(plain)["reason"]
        assert cluster.get("pod", "theirs", namespace=cloud.namespace)["status"]["phase"] == "Running"
        cloud.kubectl("delete", "pod/theirs")
        deque.until(plain, "succeeded")
    finally:
        cluster.kubectl("uncordon", "node1")
        cluster.kubectl("taint", "node", "node1", "lab-")


def test_the_clusters_scheduler_may_place_and_namespace_rights_may_do(cloud, cluster):
    deque = cloud.start("--scheduler", "kubernetes")
    jobs = [deque.submit("--gpus", 2, *SMALL, "--", "echo $DEQUE_NODE; sleep 999") for _ in range(5)]
    for job_id in jobs[:4]:
        deque.until_logged(job_id, "node")
        spec = cloud.pod(job_id)["spec"]
        assert ("affinity" in spec, node_of(deque, job_id), deque.log(job_id).strip()) == (
            False,
            *[spec["nodeName"]] * 2,
        )
    assert ({gpu["state"] for gpu in deque.json("gpus")}, deque.job(jobs[4])["state"]) == ({"busy"}, "pending")
    deque("cancel", *jobs)
    cloud.nothing_is_left()

    limited = cluster.account(cloud.namespace, RULES)
    deque(
        *cloud.add(
            "--capacity",
            "gpus=1,cpus=1,memory=1GiB",
            "--scheduler-name",
            "default-scheduler",
            name="ours",
            kubeconfig=limited,
        )
    )
    assert (
        deque.succeed("--pool", "ours", "--gpus", 1, *SMALL, "--framework", "pytorch", "--no-wrap", "--", "echo hi")
        == "hi\n"
    )
    checked = deque("pool", "show", "ours", "--check")
    assert ("healthy" in checked, "create networkpolicies.networking.k8s.io" in checked) == (True, True)


def test_a_gang_is_open_only_to_its_own_pods(cloud, cluster):
    """By the policies' selectors, since this cluster does not enforce them."""
    deque = cloud.start()
    gang, other = (deque.submit(*SMALL, "--nodes", nodes, "--", "echo up; sleep 999") for nodes in (2, 1))
    deque.until_logged(gang, "up")
    cloud.pod(other)
    policies = cluster.get("networkpolicies", namespace=cloud.namespace)["items"]
    (spec,) = map(json.loads, {json.dumps(policy["spec"]) for policy in policies})
    assert (spec["policyTypes"], spec["ingress"]) == (["Ingress"], [{"from": [{"podSelector": spec["podSelector"]}]}])
    selector = ",".join(map("=".join, spec["podSelector"]["matchLabels"].items()))
    pods = cluster.get("pods", f"--selector={selector}", namespace=cloud.namespace)["items"]
    assert [pod["metadata"]["labels"]["deque.jupyter.org/job"] for pod in pods] == [str(gang)] * 2
    deque("cancel", gang, other)
    cloud.nothing_is_left()


def test_a_job_waits_for_a_node_that_the_pool_may_grow_by(cloud, cluster):
    deque = cloud.start("--shape", "gpus=4,cpus=2,memory=4GiB,label.group=new", "--max-nodes", 1)
    words = ("--gpus", 4, *SMALL, "--label", "group=new", "--", "true")
    first, second = deque.submit(*words), deque.submit(*words)
    wait_for(
        lambda: "Waits for a node. The cluster's scheduler says" in deque.job(first)["reason"], lambda: deque.job(first)
    )
    condition = cloud.pod(first)["status"]["conditions"][0]  # what an autoscaler looks for
    assert (condition["reason"], deque.job(second)["state"]) == ("Unschedulable", "pending")
    try:
        cluster.kubectl("label", "node/node2", "group=new")  # as if it had just been added
        for job_id in (first, second):
            assert deque.until(job_id, "succeeded")["attempts"][0]["tasks"][0]["node"] == "node2"
        cloud.nothing_is_left()
    finally:
        cluster.kubectl("label", "node/node2", "group-")


@pytest.fixture
def models(cluster):
    """node1 has T4s, and node2 A100s."""
    for node, model, mebibytes in (("node1", "Tesla-T4", 15360), ("node2", "NVIDIA-A100-SXM4-40GB", 40960)):
        cluster.kubectl("label", "node", node, f"{PRODUCT}={model}", f"{MEMORY}={mebibytes}", f"group=of-{node}")
    yield
    cluster.kubectl("label", "nodes", "--all", f"{PRODUCT}-", f"{MEMORY}-", "group-")


@pytest.mark.usefixtures("models")
def test_a_pod_that_the_cluster_places_gets_the_gpus_that_it_asks_for(cloud):
    deque = cloud.start("--scheduler", "kubernetes")

    def places(pool, *requests):
        jobs = [deque.submit("--pool", pool, *SMALL, *words.split(), "--", "echo $DEQUE_HOST") for words in requests]
        assert [len(deque.until(job_id, "succeeded")["attempts"]) for job_id in jobs] == [1] * len(jobs)
        return [deque.log(job_id).strip() for job_id in jobs]

    requests = ("--gpu-model a100", "--gpu-memory 40GiB", "--gpu-model t4")
    assert places("cloud", *requests) == ["node2", "node2", "node1"]

    t4, a100 = (f"gpus=4,cpus=1,memory=1GiB,gpu_model={card}" for card in ("t4", "a100,gpu_memory=40GiB"))
    deque(*cloud.add("--capacity", t4, "--capacity", a100, name="stated"))
    unsure = deque.submit("--pool", "stated", *SMALL, "--gpu-model", "a100", "--", "true")
    assert "no label tells its pool's shapes apart" in deque.until(unsure, "failed")["reason"]
    labelled = ("--capacity", f"{t4},label.group=of-node1", "--capacity", f"{a100},label.group=of-node2")
    deque("pool", "set", "stated", *labelled)
    assert places("stated", *requests) == ["node2", "node2", "node1"]


@pytest.mark.usefixtures("models")
def test_a_pod_waits_for_its_shape_and_leaves_a_new_node_with_other_gpus(cloud, cluster):
    deque = cloud.start("--shape", "gpus=4,cpus=2,memory=4GiB,gpu_model=h100,label.group=new", "--max-nodes", 2)
    job_id = deque.submit(*SMALL, "--gpu-model", "h100", "--", "echo $DEQUE_HOST")

    def waits_in(attempt):
        job = deque.job(job_id)
        return len(job["attempts"]) == attempt and "didn't match Pod's node affinity/selector" in job["reason"]

    wait_for(lambda: waits_in(1), lambda: deque.job(job_id))
    assert cloud.pod(job_id)["spec"]["nodeSelector"] == {"group": "new"}
    cluster.kubectl("label", "--overwrite", "node/node1", "group=new", f"{PRODUCT}=NVIDIA-L4")
    wait_for(lambda: waits_in(2), lambda: deque.job(job_id))
    cluster.kubectl("label", "--overwrite", "node/node2", "group=new", f"{PRODUCT}=NVIDIA-H100-PCIe")
    assert [one["outcome"] for one in deque.until(job_id, "succeeded")["attempts"]] == ["preempted", "succeeded"]
    assert "node1\n" not in deque.log(job_id)


def test_each_way_for_a_pod_to_fail_has_a_plain_reason(cloud, cluster):
    deque, wait = cloud.start(start_deadline="25s"), "echo up; sleep 999"
    saving = f"trap 'echo saved >$DEQUE_OUTPUT/f; exit' TERM; {wait}"
    bad_image = deque.submit(*SMALL, "--image", "localhost/absent:1", "--", "true")
    no_python = deque.submit(*SMALL, "--image", "rig/pause:1", "--", "true")
    too_big = deque.submit(*SMALL, "--memory", "128Mi", "--", "echo before; exec python3 -c 'b\"a\" * 2**29'")
    deleted, evicted = (deque.submit(*SMALL, "--", saving) for _ in range(2))
    wait_for(
        lambda: "Cannot get the image localhost/absent:1" in deque.job(bad_image)["reason"],
        lambda: deque.job(bad_image),
    )
    for job_id in (deleted, evicted):
        deque.until_logged(job_id, "up")
    cloud.kubectl("delete", "pod", cloud.pod(deleted)["metadata"]["name"], "--wait=false")
    name = cloud.pod(evicted)["metadata"]["name"]
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    cloud.kubectl(
        "create", "--raw", f"/api/v1/namespaces/{cloud.namespace}/pods/{name}/eviction", "-f", "-", stdin=eviction
    )
    reasons = {
        bad_image: "Its pod did not start within 25s. Cannot get the image",
        no_python: "The image has no python3",
        too_big: "Ran out of memory",
        deleted: "Lost: its pod was deleted from outside",
        evicted: "Lost: the cluster evicted its pod (EvictionByEvictionAPI",
    }
    for job_id, reason in reasons.items():
        assert deque.until(job_id, "failed")["reason"].startswith(reason)
    assert deque.log(too_big).startswith("before\n")
    assert [file["path"] for file in deque.api("GET", f"jobs/{evicted}/outputs")] == ["f"]
    cloud.nothing_is_left()


def test_a_job_fails_if_it_is_larger_than_the_quota_and_waits_if_others_fill_it(cloud):
    deque = cloud.start()
    cloud.kubectl("create", "quota", "small", "--hard=requests.nvidia.com/gpu=1")
    cloud.kubectl("wait", "quota/small", "--for=jsonpath={.status.used}")
    assert "exceeded quota: small" in deque.until(deque.submit("--gpus", 2, *SMALL, "--", "true"), "failed")["reason"]
    deque.until(first := deque.submit("--gpus", 1, *SMALL, "--", "sleep 999"), "running")
    second = deque.submit("--gpus", 1, *SMALL, "--", "true")
    wait_for(
        lambda: "Waits for space in the namespace's quota" in deque.job(second)["reason"], lambda: deque.job(second)
    )
    deque("cancel", first)
    deque.until(second, "succeeded")


def test_jobs_outlive_the_controller_and_the_api_server_and_a_dead_cluster_slows_no_other_pool(cloud, cluster):
    seen = cloud.deque.work.parent / "seen"
    seen.mkdir()
    seen.chmod(0o777)
    deque = cloud.deque.serve("--name", "ours")
    deque(*cloud.add("--mount", f"{seen}:/seen"))
    there = ("--pool", "cloud", *SMALL)
    count = "echo ran >>/seen/runs; i=0; until [ -e /seen/open ]; do echo $i; i=$((i + 1)); sleep 0.1; done; echo end"
    counting = deque.submit(*there, "--", count)
    limited = deque.submit(*there, "--time", "5s", "--", "trap 'touch /seen/stopped; exit' TERM; echo up; sleep 999")
    deque.until_logged(counting, "\n3\n")
    deque.until_logged(limited, "up")
    starting = deque.submit(*there, "--", "echo once")
    deque.kill_controller()
    wait_for((seen / "stopped").exists, "the limit to hold with no controller")
    cluster.stop_apiserver()
    try:
        deque.serve("--name", "ours")
        waiting = deque.submit(*there, "--gpus", 4, "--", "true")
        assert deque.succeed("--pool", "default", "--", "echo here") == "here\n"
        wait_for(lambda: deque.json("pool", "show", "cloud")["status"] == "unreachable", "the pool's check")
        (seen / "open").touch()
    finally:
        cluster.start_apiserver()
    for job_id, state in {
        counting: "succeeded",
        limited: "timed_out",
        starting: "succeeded",
        waiting: "succeeded",
    }.items():
        assert len(deque.until(job_id, state, timeout=120)["attempts"]) == 1
    *numbers, end = deque.log(counting).split()
    assert (list(map(int, numbers)), end) == (list(range(len(numbers))), "end")
    assert ((seen / "runs").read_text(), deque.log(starting)) == ("ran\n", "once\n")
    wait_for(lambda: deque.json("pool", "show", "cloud")["status"] == "healthy", "the pool's check")
    cloud.nothing_is_left()


def test_without_a_volume_a_retry_starts_from_what_was_copied_while_it_ran(cloud):
    deque = cloud.start()
    first = "echo whole >$DEQUE_OUTPUT/checkpoint; echo too >beside; echo up; sleep 999"
    line = f"if [ $DEQUE_ATTEMPT = 1 ]; then {first}; else cat $DEQUE_OUTPUT/checkpoint beside; fi"
    deque.until_logged(job_id := deque.submit(*SMALL, "--retries", 1, "--", line), "up")
    wait_for(lambda: list(deque.home.glob("jobs/*/*/written-1-0")), "the copy")
    deque.kill_controller()
    cloud.kubectl("delete", "pod", cloud.pod(job_id)["metadata"]["name"], "--grace-period=1")
    assert len(deque.serve("--no-local").until(job_id, "succeeded", timeout=120)["attempts"]) == 2
    assert "whole\ntoo\n" in deque.log(job_id)
    assert sorted(deque.json("fetch", job_id, "out")) == ["out/checkpoint", "out/work/beside"]


def test_with_a_volume_a_pods_end_costs_no_output(cloud):
    volume = cloud.claim("scratch")
    deque = cloud.start("--claim", "scratch", "--linger", "1s")
    line = "echo $DEQUE_ATTEMPT >>$DEQUE_OUTPUT/f; echo up $DEQUE_ATTEMPT; "
    line += "until [ -e $DEQUE_OUTPUT/go ]; do sleep 0.1; done; echo end | tee beside"
    deque.until_logged(job_id := deque.submit(*SMALL, "--retries", 2, "--", line), "up 1")
    deque.kill_controller()
    cloud.kubectl("delete", "pod", cloud.pod(job_id)["metadata"]["name"], "--grace-period=1")
    deque.serve("--no-local").until_logged(job_id, "up 2", timeout=120)
    deque.kill_controller()
    (output,) = volume.glob("deque/*/jobs/*")
    (output / "go").touch()
    wait_for(lambda: cloud.pod(job_id)["status"]["phase"] == "Succeeded", "the pod to give up waiting")
    cloud.kubectl("delete", "pod", cloud.pod(job_id)["metadata"]["name"])
    assert len(deque.serve("--no-local").until(job_id, "succeeded")["attempts"]) == 2
    deque("fetch", job_id, "out")
    assert (deque.work / "out/work/beside").read_text() == "end\n"
    assert (
        (deque.work / "out/f").read_text(),
        deque.log(job_id).partition("[deque] It ran in a copy")[0][-9:],
        os.listdir(output),
    ) == (
        "1\n2\n",
        "up 2\nend\n",
        [],
    )
    cloud.nothing_is_left()


def test_a_claim_of_the_pools_uid_works_and_a_job_sees_only_its_own_folders(cloud, cluster):
    cluster.kubectl("label", "namespace", cloud.namespace, "pod-security.kubernetes.io/enforce=restricted")
    cloud.kubectl("create", "quota", "all", "--hard=limits.cpu=9,requests.cpu=9")
    volume = cloud.claim("scratch")
    deque = cloud.start("--claim", "scratch")
    deque.until_logged(first := deque.submit(*SMALL, "--", "touch $DEQUE_OUTPUT/first; echo up; sleep 999"), "up")
    look = (
        "import os; print(*(name for _, _, names in os.walk('/deque') for name in names if name in ('first', 'own')))"
    )
    assert deque.succeed(*SMALL, "--", f'touch $DEQUE_OUTPUT/own; python3 -c "{look}"').startswith("own\n")
    assert len(list(volume.glob("deque/*/jobs/*/first"))) == 1
    assert {path.stat().st_uid for path in volume.rglob("*")} == {1000}
    deque("cancel", first)

    def as_another_uid():
        return deque.submit(*SMALL, deque.write("j.yaml", "command: 'true'\nsecurity_context: {run_as_user: 1234}"))

    reason = deque.until(as_another_uid(), "failed")["reason"]
    assert "on the claim scratch: Permission denied" in reason
    assert "belongs to 1000:1000 with mode 0755, and the pod runs as 1234:1000. Have an admin give it" in reason

    cloud.claim("open", owner=0, mode=0o777)
    deque.until(first, "cancelled")
    deque("pool", "set", "cloud", "--claim", "open")
    deque.until(as_another_uid(), "succeeded")
    deque.succeed(*SMALL, "--", "true")


def test_a_data_set_comes_once_to_the_claim_while_its_jobs_wait_without_gpus(cloud, cluster):
    cluster.kubectl("label", "namespace", cloud.namespace, "pod-security.kubernetes.io/enforce=restricted")
    volume = cloud.claim("scratch", mode=0o777)
    deque = cloud.start("--claim", "scratch", dataset_cache="1MiB")
    for name, size in {"first": 600_000, "second": 600_001, "small": 5}.items():
        set_dataset(deque.connection, name, str(deque.write(f"sets/{name}/a", os.urandom(size))))
    look = 'cd "$DEQUE_INPUTS"/*/; chmod u+w . a; touch b; cat $(find /deque/datasets -type f) | wc -c'

    def submit(name, then="true"):
        return deque.submit("--cpus", 0.5, "--gpus", 1, "--input", name, "--", f"{look}; {then}")

    def fetching():
        return cloud.kubectl("get", "pods", "--selector=deque.jupyter.org/job=data", "--output=name").split()

    first = submit("first", then="sleep 999")
    abandoned = wait_for(fetching, "the pod that fetches")[0]
    deque.kill_controller()
    deque.serve("--no-local")
    twin, small = submit("first"), submit("small")
    deque.until_logged(first, "600000\n")
    for job_id, size in ((twin, "600000"), (small, "5")):
        deque.until(job_id, "succeeded")
        *refusals, read = deque.log(job_id).splitlines()
        assert (["Read-only file system" in line for line in refusals], read) == ([True] * 3, size)
    assert (len(list(volume.glob("deque/*/datasets/*/*/note"))), abandoned in fetching()) == (2, False)

    second = submit("second")
    wait_for(
        lambda: "Waits for room for its data on the claim" in deque.job(second)["reason"], lambda: deque.job(second)
    )
    wait_for(lambda: not fetching(), "the pod to go while there is no room")
    assert {gpu["job"] for gpu in deque.api("GET", "gpus")} == {None, first}
    deque("cancel", first)
    deque.until(second, "succeeded")
    assert deque.log(second).endswith("\n600001\n")
    assert 600_000 not in [path.stat().st_size for path in volume.rglob("a")]
    deque("dataset", "delete", "second")
    wait_for(lambda: len(list(volume.glob("deque/*/datasets/*/*/note"))) == 1, "the deleted one to leave the claim")
    cloud.nothing_is_left()


def test_a_batch_script_starts_tasks_in_all_its_pods(cloud):
    deque = cloud.start()
    task = 'echo "task $SLURM_PROCID on $DEQUE_RANK has $CUDA_VISIBLE_DEVICES, $SLURMD_NODENAME of $SLURM_NODELIST"'
    deque.write("job.sh", f"#SBATCH -N2 --ntasks-per-node=2 --gpus-per-task=1 -O\nsrun sh -c '{task}' | sort")
    job_id = deque.submit("job.sh")
    deque.until(job_id, "succeeded", timeout=200)
    deque("fetch", job_id, "out")
    lines = (deque.work / f"out/work/slurm-{job_id}.out").read_text().splitlines()
    hosts = lines[0].split()[-1]
    addresses = [ipaddress.ip_address(host) for host in hosts.split(",")]
    assert lines == [f"task {n} on {n // 2} has {n % 2}, {addresses[n // 2]} of {hosts}" for n in range(4)]


def test_gpu_use_comes_from_prometheus(cloud, tmp_path):
    pods = []

    class Exporter(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write("".join(f'DCGM_FI_DEV_GPU_UTIL{{gpu="3",pod="{pod}"}} 73\n' for pod in pods).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Exporter) as exporter:
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        target = {"targets": [f"127.0.0.1:{exporter.server_port}"], "labels": {"pod": "the-exporter"}}
        scrape = {"job_name": "dcgm", "scrape_interval": "1s", "static_configs": [target]}
        (config := tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        address = f"127.0.0.1:{free_port()}"
        flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={address}"]
        with subprocess.Popen([need("prometheus"), *flags], stderr=subprocess.DEVNULL) as prometheus:
            try:
                deque = cloud.start("--prometheus", f"http://{address}")
                job_id = deque.submit("--gpus", 1, *SMALL, "--", "sleep 999")
                pods.append(cloud.pod(job_id)["metadata"]["name"])
                wait_for(
                    lambda: (job_id, 73) in [(g["job"], g["utilization_percent"]) for g in deque.api("GET", "gpus")],
                    "its use",
                )
            finally:
                prometheus.kill()
                exporter.shutdown()
