"""The pods that bear a pool's label: what the watch last said of them, and the calls that concern them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from jupyter_deque.backends.kubernetes import verdicts
from jupyter_deque.backends.kubernetes.api import Api, Refused
from jupyter_deque.backends.kubernetes.manifests import ClusterContext
from jupyter_deque.backends.kubernetes.objects import OWNER_LABEL, Pod, read_pod
from jupyter_deque.backends.stager import RETRY_S
from jupyter_deque.model.base import Json
from jupyter_deque.transport.background import spawn

NAMESPACE = "/api/v1/namespaces/{namespace}"
PODS = f"{NAMESPACE}/pods"
POLICIES = "/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"
Say = Callable[[str], None]
"""Is told why a call has to wait."""


class Pods:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.known: dict[str, Pod] = {}
        self._deleting: dict[str, asyncio.Task[None]] = {}  # by uid
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        for deletion in self._deleting.values():
            deletion.cancel()

    async def _patiently(self, say: Say, method: str, path: str, body: Json | None = None) -> Json:
        pause_s = RETRY_S
        while True:
            try:
                return await self._api.call(method, path, body)
            except ConnectionError as error:
                say(f"Its cluster is not answering: {error}.")
            except Refused as error:
                if not verdicts.may_pass(str(error)):
                    raise
                say(f"Waits for space in the namespace's quota: {str(error).partition('forbidden: ')[2]}.")
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, 10)

    async def create(self, kind: str, manifest: Json, say: Say) -> Json | None:
        """None if it was there already."""
        while True:
            try:
                return await self._patiently(
                    say, "POST", POLICIES if kind == "networkpolicies" else f"{NAMESPACE}/{kind}", manifest
                )
            except Refused as error:
                if error.status != 409:
                    raise
                if "already exists" in str(error):  # otherwise the quota's count changed under it
                    return None

    async def fetch(self, name: str, say: Say) -> Pod | None:
        """The watch may lag behind a pod's creation, so only the server can say that one is gone."""
        while name not in self.known:
            try:
                return read_pod(await self._patiently(say, "GET", f"{PODS}/{name}"))
            except Refused as error:
                if error.status == 404:
                    return None
            await asyncio.sleep(10)  # our rights were taken away, which says nothing of the pod
        return self.known[name]

    def clear_away(self, pod: Pod) -> None:
        """Asks for its deletion until the watch shows it."""
        if self._is_closed:  # no watch will
            spawn(self._try_to_delete(pod))
        elif not pod.deleting and pod.uid not in self._deleting:
            self._deleting[pod.uid] = spawn(self._keep_deleting(pod))

    async def _keep_deleting(self, pod: Pod) -> None:
        pause_s = 0.5
        while (known := self.known.get(pod.name)) and known.uid == pod.uid and not known.deleting:
            await self._try_to_delete(pod)
            await asyncio.sleep(pause_s := min(pause_s * 2, 30))
        del self._deleting[pod.uid]

    async def _try_to_delete(self, pod: Pod) -> None:
        # A grace of 0 would be a forced deletion, which doesn't wait for the processes to end.
        options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": 1}
        with suppress(ConnectionError, Refused):
            await self._api.call("DELETE", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}", options)

    async def delete_all(self) -> None:
        """For a pool that is being deleted. Where the cluster is away, they end by their own limits."""
        for pod in list(self.known.values()):
            await self._try_to_delete(pod)


async def until_none_is_left(api: Api, context: ClusterContext) -> None:
    """For a pool that has no watch any longer."""
    while True:
        with suppress(ConnectionError):
            if not (await api.call("GET", PODS, labelSelector=f"{OWNER_LABEL}={context.owner}", limit=1))["items"]:
                return
        await asyncio.sleep(RETRY_S)
