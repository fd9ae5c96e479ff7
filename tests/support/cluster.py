"""A real Kubernetes cluster. Import `cluster` into a test module, and put its tests in an xdist group of GROUPS.

DEQUE_TEST_CLUSTER=DIR uses the cluster that `tests/rig/kube up DIR` started, and leaves it up. Use no xdist then.
"""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.rig import images
from tests.support import need, wait_for

__all__ = ["Cluster", "cluster", "machine_mounts", "running"]

KUBE = Path(images.__file__).with_name("kube")
PROGRAMS = ["catatonit", "containerd", "ctr", "ip", "iptables", "kill", "openssl", "python3", "runc"]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
GROUPS = ("cluster", "second-cluster")  # each has a cluster of its own. In one row, their tests would end last
RBAC = "rbac.authorization.k8s.io"


def _output(*command, stdin=None, timeout=200, env=None):
    words = list(map(str, command))
    result = subprocess.run(words, input=stdin or "", capture_output=True, text=True, timeout=timeout, env=env)
    assert result.returncode == 0, f"{words} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def _fresh(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def machine_mounts():
    """With these, any uid in a pod of `Cluster.image` can run `sys.executable`, Java and Open MPI.

    Each folder is mounted by itself, so a closed folder above it, such as /root, is not in the way.
    """
    settings = [
        path for name in ["alternatives", "java-*", "ld.so.cache", "openmpi"] for path in Path("/etc").glob(name)
    ]
    wanted = {Path("/usr"), *settings, images.ROOT, Path(sys.prefix), Path(sys.base_prefix)}
    wanted.add(Path(sys.executable).resolve().parents[1])
    outermost = sorted(path for path in wanted if wanted.isdisjoint(path.parents))
    for folder in filter(Path.is_dir, outermost):  # or a pod falls back on the system's Python, and misses packages
        assert folder.stat().st_mode & 0o005 == 0o005, f"Pods cannot read {folder}. Run: chmod -R o+rX {folder}"
    return [{"host_path": str(path), "container_path": str(path), "read_only": True} for path in outermost]


class Cluster:
    """The cluster that is up in `folder`. A command that fails raises AssertionError with its output."""

    image = "rig/python:1"

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.kubeconfig = self.folder / "kubeconfig"
        # Where pods reach a server on this machine.
        self.machine_address = f"{(self.folder / 'network').read_text().strip()}.0.1"
        # For kubectl and helm, whose caches then go with the cluster.
        self.env = {
            "PATH": f"{self.folder}/bin:{SYSTEM_PATH}",
            "HOME": str(self.folder / "home"),
            "KUBECONFIG": str(self.kubeconfig),
        }

    def kubectl(self, *args, stdin=None):
        return _output("kubectl", *args, stdin=stdin, env=self.env)

    def helm(self, *args):
        return _output("helm", *args, env=self.env)

    def get(self, kind, *args, namespace=None):
        """One object if `args` name it, or else a list with "items"."""
        scope = ["--namespace", namespace] if namespace else []
        return json.loads(self.kubectl("get", kind, *args, *scope, "--output=json"))

    def apply(self, manifest, namespace=None):
        """The object as the API server stored it."""
        scope = ["--namespace", namespace] if namespace else []
        return json.loads(self.kubectl("apply", "--filename=-", *scope, "--output=json", stdin=json.dumps(manifest)))

    def namespace(self):
        """The name of a new namespace, in which pods can start at once."""
        name = _fresh("test")
        self.kubectl("create", "namespace", name)
        needs = ["serviceaccount/default", "configmap/kube-root-ca.crt"]
        listing = ["get", *needs, "--namespace", name, "--ignore-not-found", "--output=name"]
        wait_for(lambda: self.kubectl(*listing).split() == needs, f"{needs} in {name}")
        return name

    def delete_namespace(self, name):
        """Its pods have ended and their GPUs are free on return. The rest goes in the background."""
        self.kubectl("delete", "namespace", name, "--wait=false")
        self.kubectl("delete", "pods", "--all", "--namespace", name, "--now")

    def account(self, namespace, rules=(), cluster_rules=()):
        """The kubeconfig of a new service account that has `rules` in `namespace` and `cluster_rules` everywhere."""
        name = _fresh("account")
        metadata = {"name": name, "namespace": namespace}
        items = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}]
        grants = [("Role", metadata, rules), ("ClusterRole", {"name": name}, cluster_rules)]
        for kind, where, granted in grants:
            head = {"apiVersion": f"{RBAC}/v1", "metadata": where}
            role, subject = {"apiGroup": RBAC, "kind": kind, "name": name}, {"kind": "ServiceAccount", **metadata}
            items.append(head | {"kind": kind, "rules": list(granted)})
            items.append(head | {"kind": f"{kind}Binding", "roleRef": role, "subjects": [subject]})
        self.apply({"apiVersion": "v1", "kind": "List", "items": items})

        config = json.loads(self.kubectl("config", "view", "--raw", "--output=json"))
        token = self.kubectl("create", "token", name, "--namespace", namespace, "--duration=24h")
        config["users"][0]["user"] = {"token": token.strip()}
        config["contexts"][0]["context"]["namespace"] = namespace
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def load(self, image_tar):
        """Import an image archive into every node."""
        _output(KUBE, "load", self.folder, image_tar)

    def tag(self, image, name, node):
        """Give an image that the node has another name."""
        _output(KUBE, "enter", self.folder, node, "ctr", "-n", "k8s.io", "images", "tag", f"docker.io/{image}", name)

    @functools.cached_property
    def notebook_image(self):
        """Like `image`, and its python3 can import ipykernel and IPython."""
        self.load(images.archive(images.NOTEBOOK))
        return images.NOTEBOOK

    def stop_apiserver(self):
        """Connections are reset, and then refused. Pods keep running, but the kubelets are paused."""
        _output(KUBE, "stop-apiserver", self.folder)

    def start_apiserver(self):
        """The API answers on return. The kubelets and the scheduler reconnect a few seconds later."""
        _output(KUBE, "start-apiserver", self.folder)


@contextlib.contextmanager
def running():
    """A cluster of two nodes with four declared GPUs each. Nothing of it is left afterwards."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    if folder := os.environ.get("DEQUE_TEST_CLUSTER"):
        # An interrupted test may have left it stopped. This also fails plainly if no cluster is there.
        _output(KUBE, "start-apiserver", folder)
        yield Cluster(folder)
        return
    for program in PROGRAMS:
        need(shutil.which(program, path=SYSTEM_PATH) or f"/usr/bin/{program}")
    need("micromamba")
    if not Path("/sys/fs/cgroup/memory").is_dir():
        pytest.skip("needs cgroup v1")
    with contextlib.ExitStack() as stack:
        # Not pytest's folder, which a later run may clear while this cluster is still up.
        parent = Path(tempfile.mkdtemp(prefix="deque-kube-", dir="/tmp"))
        stack.callback(parent.rmdir)
        parent.chmod(0o755)
        stack.callback(_output, KUBE, "down", parent / "state")
        _output(KUBE, "up", parent / "state", timeout=280)
        yield Cluster(parent / "state")


_stack = contextlib.ExitStack()


@functools.cache
def _shared():
    """Each module that imports the fixture gets a copy of it, and the copies must share one cluster."""
    return _stack.enter_context(running())


def end_shared():
    _shared.cache_clear()
    _stack.close()


@pytest.fixture(scope="module")
def cluster():
    return _shared()
