"""Faults between the controller and a real API server, with real jobs."""

import json
from collections import Counter
from contextlib import closing
from itertools import pairwise

import pytest

from tests.support import cluster as clusters
from tests.support import wait_for
from tests.support.proxy import Proxy, Refusal

cluster = clusters.cluster
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("second-cluster")]
SMALL = ("--cpus", "0.1")
# The server sends a bookmark 2 s before a watch's end.
IMPATIENT = """
from jupyter_deque.backends.kubernetes import watch
watch.PAGE, watch.WATCH_FOR_S, watch.STALLED_AFTER_S = 2, 4, 6
"""


class Proxied:
    def __init__(self, deque, cluster, proxy):
        self.deque, self.cluster, self.proxy, self.namespace = deque, cluster, proxy, cluster.namespace()

    def start(self, *flags, **user):
        kubeconfig = self.proxy.write_kubeconfig(self.deque.work.parent / "kubeconfig", **user)
        (config := self.deque.work.parent / "impatient.py").write_text(IMPATIENT)
        self.deque.serve("--no-local", "--config", config)
        where = ("--kubeconfig", kubeconfig, "--namespace", self.namespace)
        self.deque("pool", "add", "cloud", *where, "--image", self.cluster.image, *flags)
        return self.deque

    def kubectl(self, *args):
        return self.cluster.kubectl("--namespace", self.namespace, *args)

    def running_job(self):
        """Its id and its pod. It ends when the pod has /tmp/go."""
        job_id = self.deque.submit(*SMALL, "--", "echo up; until [ -e /tmp/go ]; do sleep 0.1; done")
        self.deque.until_logged(job_id, "up")
        return job_id, self.kubectl(
            "get", "pods", f"--selector=deque.jupyter.org/job={job_id}", "--output=name"
        ).strip()

    def finish(self, pod):
        self.kubectl("exec", pod, "--", "touch", "/tmp/go")
        self.kubectl("wait", pod, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s")

    def stall(self):
        """From its return, the controller hears nothing of pods until `proxy.fault` is replaced."""

        def fault(request):
            request.is_stalled = (request.verb, request.resource) == ("WATCH", "pods")

        self.proxy.fault = fault
        for watch in self.proxy.seen("WATCH", "pods"):
            watch.is_stalled = True

    def lists(self):
        return [request for request in self.proxy.seen("LIST", "pods") if "continue" not in request.query]

    def each_pod_was_made_once(self, jobs):
        made = [request for request in self.proxy.seen("POST", "pods") if request.status not in (401, 429)]
        assert list(Counter(json.loads(request.body)["metadata"]["name"] for request in made).values()) == [1] * jobs


@pytest.fixture
def proxied(idle, cluster):
    with closing(Proxy(cluster.kubeconfig)) as proxy:
        yield (made := Proxied(idle, cluster, proxy))
        idle.close()
    cluster.delete_namespace(made.namespace)


def test_a_list_is_paged_and_starts_over_when_its_token_expires(proxied, cluster):
    container = {"name": "a", "image": cluster.image, "command": ["sleep", "999"]}
    container["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    for number in range(5):
        spec = {"nodeName": f"node{1 + number % 2}", "containers": [container], "terminationGracePeriodSeconds": 1}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"theirs-{number}"}, "spec": spec}
        cluster.apply(pod, proxied.namespace)
    refusals = [Refusal(410, "The provided continue parameter is too old")]
    proxied.proxy.fault = lambda request: "continue" in request.query and refusals and refusals.pop()
    deque = proxied.start()
    pages = [("continue" in request.query, request.status) for request in proxied.proxy.seen("LIST", "pods")]
    assert pages[:5] == [(False, 200), (True, 410), (False, 200), (True, 200), (True, 200)]
    assert Counter(gpu["node"] for gpu in deque.json("gpus") if gpu["state"] == "outside") == {"node1": 3, "node2": 2}
    assert deque.succeed("--gpus", 2, *SMALL, "--", "echo $DEQUE_NODE") == "node2\n"


@pytest.mark.parametrize("where", ["status", "stream"])
@pytest.mark.extended_for("stream")
def test_after_a_410_jobs_settle_by_what_happened_unseen(proxied, where):
    deque, proxy = proxied.start(), proxied.proxy
    (succeeds, first), (vanishes, second) = proxied.running_job(), proxied.running_job()
    proxied.stall()
    proxied.kubectl("delete", second, "--grace-period=1", "--wait=false")
    proxied.finish(first)
    proxied.kubectl("wait", second, "--for=delete", "--timeout=60s")
    assert [deque.job(job_id)["state"] for job_id in (succeeds, vanishes)] == ["running", "running"]
    lists = len(proxied.lists())

    def expire(request):
        is_old = (request.verb, request.resource) == ("WATCH", "pods") and len(proxied.lists()) == lists
        return is_old and Refusal(410, "too old resource version", in_stream=where == "stream")

    proxy.fault = expire
    proxy.seen("WATCH", "pods")[-1].cut()
    assert len(deque.until(succeeds, "succeeded")["attempts"]) == 1
    assert deque.until(vanishes, "failed")["reason"].startswith("Lost: its pod was deleted")
    assert len(proxied.lists()) == lists + 1
    proxied.each_pod_was_made_once(2)


def test_a_watch_resumes_from_a_bookmark_and_after_a_silent_stall_with_no_new_list(proxied):
    deque, proxy = proxied.start(), proxied.proxy
    job_id, pod = proxied.running_job()

    def after_a_bookmark():
        watches = proxy.seen("WATCH", "pods")
        if not watches[-1].events:  # a watch in which no pod changes gets no bookmark
            proxied.kubectl("annotate", "--overwrite", pod, f"watch={len(watches)}")
        return [(old, new) for old, new in pairwise(watches) if old.events and old.events[-1][0] == "BOOKMARK"]

    old, new = wait_for(after_a_bookmark, "a watch to end with a bookmark")[0]
    assert new.query["resourceVersion"] == old.events[-1][1]

    def stall_one(request):
        if (request.verb, request.resource) == ("WATCH", "pods") and not silent:
            request.is_stalled = True
            silent.append(request)

    silent, proxy.fault = [], stall_one
    (stalled,) = wait_for(lambda: silent, "the next watch")
    proxied.kubectl("exec", pod, "--", "touch", "/tmp/go")
    deque.until(job_id, "succeeded")
    watch = next(watch for watch in proxy.seen("WATCH", "pods") if watch.at > stalled.at)
    assert watch.at - stalled.at >= 6
    assert len(proxied.lists()) == 1
    proxied.each_pod_was_made_once(1)


def test_a_429_is_waited_out(proxied):
    kinds, proxy = [("LIST", "pods"), ("WATCH", "pods"), ("POST", "pods")], proxied.proxy

    def throttle_each_once(request):
        kind = request.verb, request.resource
        return kind in kinds and len(proxy.seen(*kind)) == 1 and Refusal(429, "slow down", {"Retry-After": "2"})

    proxy.fault = throttle_each_once
    assert proxied.start().succeed(*SMALL, "--", "echo hi") == "hi\n"
    for kind in kinds:
        refused, again, *_ = proxy.seen(*kind)
        assert (refused.status, again.at - refused.at >= 2) == (429, True)
    proxied.each_pod_was_made_once(1)


def test_a_token_that_rotates_is_read_again(proxied, cluster, tmp_path):
    proxy, file = proxied.proxy, tmp_path / "token"
    role = ("--clusterrole=cluster-admin", f"--serviceaccount={proxied.namespace}:default")
    cluster.kubectl("create", "clusterrolebinding", proxied.namespace, *role)
    old, new = (proxied.kubectl("create", "token", "default").strip() for _ in range(2))
    file.write_text(old)
    deque = proxied.start(tokenFile=str(file))
    job_id, pod = proxied.running_job()
    file.write_text(f"{new}\n")
    proxy.fault = lambda request: request.token == old and Refusal(401, "Unauthorized")
    for request in list(proxy.requests):
        request.cut()
    proxied.kubectl("exec", pod, "--", "touch", "/tmp/go")
    assert deque.succeed(*SMALL, "--", "echo new") == "new\n"
    assert len(deque.until(job_id, "succeeded")["attempts"]) == 1
    assert {request.token for request in proxy.requests if request.status == 401} == {old}
    proxied.each_pod_was_made_once(2)
    cluster.kubectl("delete", "clusterrolebinding", proxied.namespace)


def test_a_line_that_breaks_now_and_then_costs_no_new_list(proxied):
    proxy = proxied.proxy
    proxied.start()
    for number in range(3):
        newest = len(wait_for(lambda: proxy.seen("WATCH", "pods"), "a watch")) - 1
        proxied.kubectl("run", f"idle-{number}", "--image=none", '--overrides={"spec": {"schedulerName": "none"}}')

        def with_the_news(newest=newest):  # a watch may run out before the pod is made
            return [watch for watch in proxy.seen("WATCH", "pods")[newest:] if "ADDED" in dict(watch.events)]

        (watch := wait_for(with_the_news, "news of that pod")[0]).cut()
        wait_for(lambda watch=watch: proxy.seen("WATCH", "pods")[-1] is not watch, "the next watch")
    assert len(proxied.lists()) == 1
