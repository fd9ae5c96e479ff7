"""The rig itself, so that its faults are not taken for Deque's."""

import json
import re
import socket
import subprocess
import sys
import urllib.request

import pytest

from tests.support import engines, wait_for
from tests.support.cluster import cluster, machine_mounts

__all__ = ["cluster"]

engine = engines.engine
pytestmark = [pytest.mark.slow, pytest.mark.extended]

SERVER = ["python3", "-um", "http.server", "8000", "--directory", "/etc"]


@pytest.mark.xdist_group("containers")
def test_each_engine_runs_a_container(engine):
    assert engine.run("run", "--rm", "--pull=never", "--network=host", engine.image, "echo", "hello") == "hello\n"


class Pods:
    """Pods that run as uid 1000 in a namespace of their own."""

    def __init__(self, cluster):
        self.cluster, self.namespace = cluster, cluster.namespace()

    def kubectl(self, *args, **settings):
        return self.cluster.kubectl("--namespace", self.namespace, *args, **settings)

    def apply(self, kind, name, spec):
        metadata = {"name": name, "labels": {"name": name}}
        self.cluster.apply({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}, self.namespace)

    def start(self, name, command, spec=None, **container):
        container = {"name": "main", "image": self.cluster.image, "command": command} | container
        defaults = {"restartPolicy": "Never", "securityContext": {"runAsUser": 1000, "runAsGroup": 1000}}
        self.apply("Pod", name, defaults | {"containers": [container]} | (spec or {}))

    def status(self, name):
        return self.cluster.get("pod", name, namespace=self.namespace)["status"]

    def reach(self, name, *phases):
        wait_for(lambda: self.status(name)["phase"] in phases, lambda: self.kubectl("describe", "pod", name), 120)
        return self.status(name)

    def output(self, name):
        status, log = self.reach(name, "Succeeded", "Failed"), self.kubectl("logs", name)
        assert status["phase"] == "Succeeded", log
        return log

    def serve(self, name, node):
        self.start(name, SERVER, {"nodeSelector": {"kubernetes.io/hostname": node}})
        address = self.reach(name, "Running")["podIP"]
        wait_for(lambda: "Serving" in self.kubectl("logs", name), "the pod's server")
        return address

    def connects(self, name, target):
        script = f"import socket; s = socket.socket(); s.settimeout(30); print(s.connect_ex({target}))"
        return int(self.kubectl("exec", name, "--", "python3", "-c", script)) == 0


def fetch(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/hostname", None, 30) as r:
        return r.read().decode().strip()


@pytest.mark.xdist_group("cluster")
class TestCluster:
    @pytest.fixture
    def pods(self, cluster):
        instance = Pods(cluster)
        yield instance
        cluster.delete_namespace(instance.namespace)

    def test_a_pod_is_reached_from_the_machine_from_another_node_and_through_the_api(self, cluster, pods):
        pods.apply("Service", "web", {"selector": {"name": "web"}, "ports": [{"port": 8000}]})
        pods.start("client", ["sleep", "infinity"], {"nodeName": "node1"})
        address = pods.serve("web", "node2")
        assert fetch(f"{address}:8000") == "web"

        pods.reach("client", "Running")
        with socket.create_server((cluster.machine_address, 0)) as listener:
            for target in [(address, 8000), ("kubernetes.default", 443), listener.getsockname()]:
                assert pods.connects("client", target), target
        # A Service refuses until its pod is reported ready and the node's proxy has heard of that.
        wait_for(lambda: pods.connects("client", ("web", 8000)), "the Service to answer")

        command = ["kubectl", "--namespace", pods.namespace, "port-forward", "web", ":8000"]
        with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as forward:
            try:
                assert fetch(re.search(r"127\S+", forward.stdout.readline())[0]) == "web"
            finally:
                forward.kill()

    def test_a_pod_reaches_the_api_with_its_own_token(self, pods):
        script = """if True:
            import os, ssl, urllib.request as web
            os.chdir("/var/run/secrets/kubernetes.io/serviceaccount")
            headers = {"Authorization": "Bearer " + open("token").read()}
            request = web.Request(f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/api", headers=headers)
            print(web.urlopen(request, context=ssl.create_default_context(cafile="ca.crt")).read().decode())
        """
        pods.start("caller", ["python3", "-c", script])
        assert json.loads(pods.output("caller"))["kind"] == "APIVersions"

    def test_a_memory_limit_kills(self, pods):
        pods.start("hog", ["python3", "-c", "b'x' * 2**28"], resources={"limits": {"memory": "64Mi"}})
        assert pods.reach("hog", "Failed")["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"

    def test_gpus_are_counted_and_an_eviction_frees_them(self, pods):
        whole = {"limits": {"nvidia.com/gpu": 4}}
        for name in ["first", "second"]:
            pods.start(name, ["sleep", "infinity"], {"terminationGracePeriodSeconds": 1}, resources=whole)
        assert pods.reach("first", "Running")["hostIP"] != pods.reach("second", "Running")["hostIP"]
        pods.start("third", ["true"], resources=whole)
        wait_for(lambda: "Insufficient nvidia.com/gpu" in str(pods.status("third")), "the scheduler's refusal")

        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "first"}})
        path = f"/api/v1/namespaces/{pods.namespace}/pods/first/eviction"
        pods.kubectl("create", "--raw", path, "--filename=-", stdin=eviction)
        pods.output("third")

    def test_quotas_and_roles_refuse(self, cluster, pods):
        pods.apply("ResourceQuota", "gpus", {"hard": {"requests.nvidia.com/gpu": 1}})
        wait_for(lambda: cluster.get("quota", "gpus", namespace=pods.namespace)["status"].get("used"), "the quota")
        with pytest.raises(AssertionError, match="exceeded quota"):
            pods.start("greedy", ["true"], resources={"limits": {"nvidia.com/gpu": 2}})

        listing = {"apiGroups": [""], "verbs": ["list"]}
        path = cluster.account(
            pods.namespace, [listing | {"resources": ["pods"]}], [listing | {"resources": ["nodes"]}]
        )
        assert len(cluster.get("pods,nodes", "--kubeconfig", path)["items"]) == 2
        with pytest.raises(AssertionError, match="Forbidden"):
            cluster.get("pods", "--kubeconfig", path, namespace="default")

    def test_claims_and_memory_are_mounted(self, cluster, pods, tmp_path):
        tmp_path.chmod(0o777)
        size, modes = {"storage": "1Mi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": pods.namespace}
        pods.apply("PersistentVolume", pods.namespace, modes | {"capacity": size, "hostPath": {"path": str(tmp_path)}})
        pods.apply("PersistentVolumeClaim", "data", modes | {"resources": {"requests": size}})
        volumes = [
            {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "128Mi"}},
        ]
        mounts = [{"name": "data", "mountPath": "/data"}, {"name": "shm", "mountPath": "/dev/shm"}]
        script = "df --output=fstype,size -h /dev/shm >/data/out"
        pods.start("writer", ["sh", "-c", script], {"volumes": volumes}, volumeMounts=mounts)
        pods.output("writer")
        assert (tmp_path / "out").read_text().split()[-2:] == ["tmpfs", "128M"]
        cluster.kubectl("delete", "persistentvolume", pods.namespace, "--wait=false")

    def test_pods_have_a_kernel_from_an_image_or_from_the_machine(self, cluster, pods):
        paths = {f"m{index}": mount for index, mount in enumerate(machine_mounts())}
        volumes = [{"name": name, "hostPath": {"path": m["host_path"]}} for name, m in paths.items()]
        mounts = [{"name": n, "mountPath": m["container_path"], "readOnly": m["read_only"]} for n, m in paths.items()]
        imports = "import IPython, ipykernel.kernelapp"
        command = [sys.executable, "-c", f"{imports}, jupyter_deque"]
        pods.start("mounted", command, {"volumes": volumes}, volumeMounts=mounts)
        pods.start("built", ["python3", "-c", imports], image=cluster.notebook_image)
        pods.output("mounted")
        pods.output("built")

    def test_pods_outlive_the_api_server(self, cluster, pods):
        address = pods.serve("web", "node1")
        cluster.stop_apiserver()
        try:
            with pytest.raises(AssertionError, match="refused"):
                cluster.get("nodes")
            assert fetch(f"{address}:8000") == "web"
        finally:
            cluster.start_apiserver()
        pods.start("later", ["true"])
        pods.output("later")
        assert cluster.helm("list", "--short", "--namespace", pods.namespace) == ""
