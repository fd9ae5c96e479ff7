"""Whether a cluster answers, and lets Deque do what it must."""

import asyncio

from jupyter_deque.backends.kubernetes.api import Api, Refused
from jupyter_deque.model.health import REACHABLE, Finding
from jupyter_deque.model.pool import Kubernetes
from jupyter_deque.transport.background import in_thread

IN_NAMESPACE = {
    "pods": ("create", "delete", "get", "list", "watch"),
    "pods/log": ("get",),
    "pods/portforward": ("create", "get"),
    "secrets": ("create",),
}
FOR_GANGS: dict[str, tuple[str, ...]] = {"networkpolicies.networking.k8s.io": ("create",)}
"""In the namespace too. A pool works without it."""
EVERYWHERE: dict[str, tuple[str, ...]] = {"nodes": ("list", "watch"), "pods": ("list", "watch")}


async def _missing(api: Api, rights: dict[str, tuple[str, ...]], namespace: str) -> str:
    async def may(verb: str, what: str) -> bool:
        resource, _, part = what.partition("/")
        resource, _, group = resource.partition(".")
        about = {"verb": verb, "group": group, "resource": resource, "subresource": part, "namespace": namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool((await api.call("POST", path, {"spec": {"resourceAttributes": about}}))["status"]["allowed"])

    wanted = [(verb, what) for what, verbs in rights.items() for verb in verbs]
    answers = await asyncio.gather(*(may(*right) for right in wanted))
    return ", ".join(" ".join(right) for right, allowed in zip(wanted, answers, strict=True) if not allowed)


async def _exists(api: Api, path: str) -> bool:
    """Without the right to look, it is taken to."""
    try:
        await api.call("GET", path)
    except Refused as error:
        return error.status != 404
    return True


async def examine_cluster(api: Api, settings: Kubernetes) -> list[Finding]:
    where = "the cluster"
    try:
        credentials = await in_thread(api.credentials)
        namespace, where = credentials.namespace, credentials.server
        version = (await api.call("GET", "/version")).get("gitVersion", "")
        problems = []
        if not await _exists(api, "/api/v1/namespaces/{namespace}"):
            problems.append(f"There is no namespace {namespace}. Create it, or give another --namespace.")
        elif settings.claim and not await _exists(
            api, f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{settings.claim}"
        ):
            problems.append(f"There is no claim {settings.claim} in {namespace}. Create it, or give another --claim.")
        if missing := await _missing(api, IN_NAMESPACE, namespace):
            problems.append(f"In the namespace {namespace}, Deque lacks these rights: {missing}.")
        if not settings.capacity and (missing := await _missing(api, EVERYWHERE, "")):
            problems.append(f"Across the cluster, it lacks: {missing}. Grant them, or state the pool's --capacity.")
        for_gangs = await _missing(api, FOR_GANGS, namespace)
    except (ConnectionError, Refused, KeyError) as error:
        return [Finding(check=REACHABLE, level="error", message=f"No connection to {where}: {error}.")]
    rights = Finding(
        check="rights", level="error" if problems else "ok", message=" ".join(problems) or "It has them all."
    )
    if for_gangs and not problems:
        message = f"Deque cannot close gangs' and services' pods to other pods. In {namespace}, grant it: {for_gangs}."
        rights = rights.but(level="warning", message=message)
    return [Finding(check=REACHABLE, level="ok", message=f"Kubernetes {version} answers."), rights]
