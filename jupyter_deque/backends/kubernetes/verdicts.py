"""What a pod's state means for its task, in plain words. Pure functions."""

import json
import re

from jupyter_deque.backends.kubernetes.objects import Pod
from jupyter_deque.backends.kubernetes.pod_session import News
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.pool import Kubernetes
from jupyter_deque.model.quantity import parse_quantity
from jupyter_deque.node.task import ended
from jupyter_deque.protocol.tasks import Result

HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_NORMAL = ("", "ContainerCreating", "PodInitializing")
_PASSING_REFUSALS = ("exceeded quota", "status unknown for quota", "error looking up service account")
_SUB_PATH_MEND = (
    " Check that each folder that it mounts is on its volume, and that the node's root may enter those above it."
    " Where NFS squashes root, that takes mode 0755."
)
_NO_CAPACITY = ("Insufficient", "Too many pods", "unschedulable")


def why_not_running(pod: Pod, image: str | None, settings: Kubernetes, *, waits_for_node: bool) -> str:
    """`image` is the job's own."""
    reason, message = pod.waiting
    scheduler = settings.scheduler_name
    if not pod.node:
        cause = re.split(r" preemption:| no new claims", message)[0].strip(" ,.")
        said = f" The cluster's scheduler says: {cause}." if cause else ""
        return (
            "Waits for a node." if waits_for_node else f"Waits for {scheduler or 'the cluster'} to place its pod."
        ) + said
    if reason in _NORMAL:
        return "Its pod is starting: getting its image and its volumes."
    if "Image" in reason:
        which = f"the image {image or settings.image}"
        if image and pod.is_initializing:
            which = f"the pool's image {settings.image}, which makes its folders on claims"
        return f"Cannot get {which} ({reason}: {message.rstrip('.')}). Check its name, tag and pull secret."
    mend = _SUB_PATH_MEND if "subPath" in message else ""
    return f"Its container cannot be made ({reason}: {message.rstrip('.')}).{mend}"


def is_outbid(pod: Pod) -> bool:
    """Whether the cluster's scheduler finds the node that it is pinned to full or closed."""
    return any(words in pod.waiting[1] for words in _NO_CAPACITY)


def may_pass(refusal: str) -> bool:
    """Whether the same request may be granted later."""
    return any(words in refusal for words in _PASSING_REFUSALS) and not _never_fits_quota(refusal)


def _never_fits_quota(message: str) -> bool:
    """From "exceeded quota: NAME, requested: cpu=2, used: cpu=1, limited: cpu=1"."""
    match = re.search(r"requested: (\S+), used: \S+, limited: (\S+)", message)
    if not match:
        return False
    requested, limited = (dict(re.findall(r"([^,=]+)=([^,]+)", part)) for part in match.groups())
    return any(
        name in limited and parse_quantity(text) > parse_quantity(limited[name]) for name, text in requested.items()
    )


def last_words(pod: Pod | None) -> News:
    try:
        return News.model_validate(json.loads(((pod and pod.terminated) or {}).get("message", "")))
    except ValueError:
        return News()


def end_of_data_pod(pod: Pod | None) -> Exception:
    """A ConnectionError if another pod may do better."""
    result = verdict(pod, last_words(pod).result, was_stopped=False, has_begun=False)
    if result.cause == "out_of_memory":
        return Conflict("the pod that fetches them ran out of memory. Register them with --in-place")
    if result.cause == "not_started":
        return Conflict(f"the pod that fetches them failed. {result.message.rstrip('.')}")
    return ConnectionError(result.message)


def verdict(pod: Pod | None, result: Result | None, *, was_stopped: bool, has_begun: bool) -> Result:
    """`pod` is as it was last seen, and `result` what its keeper said, if it lived to."""
    terminated = (pod and pod.terminated) or {}
    # The reason is there even if only a child was killed, and the job carried on.
    if terminated.get("reason") == "OOMKilled" and (
        not result or (result.cause in ("exited", "lost") and result.exit_code != 0)
    ):
        return ended("out_of_memory").but(exit_code=result.exit_code if result and result.exit_code else 137)
    if result and (result.cause != "stopped" or was_stopped):
        return result
    if was_stopped:
        return ended("stopped")
    if pod and pod.disruption.startswith(("OutOf", "UnexpectedAdmissionError")) and not has_begun:
        return ended("gpu_taken", f"Its node turned its pod away ({pod.disruption}).")
    if pod and pod.disruption:
        return ended("lost", f"the cluster evicted its pod ({pod.disruption})")
    if not pod or pod.deleting or not pod.is_done:
        return ended("lost", "its pod was deleted from outside Deque")
    said = " ".join(str(terminated.get("message", "")).split())[-400:]
    if has_begun:
        return ended(
            "lost", f"its pod's first process ended with code {terminated.get('exitCode')}. {said}".strip(" .")
        )
    if "python3" in said and terminated.get("reason") in ("StartError", "ContainerCannotRun"):
        which = "The pool's image" if pod.is_initializing else "The image"
        return ended("not_started", f"{which} has no python3 on its PATH, which a pod needs. Use another image.")
    return ended("not_started", f"Its container could not start. {said}".strip())
