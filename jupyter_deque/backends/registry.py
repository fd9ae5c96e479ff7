"""All of a controller's backends. This is the one place that holds them."""

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.backends.base import Backend
from jupyter_deque.model.probe import Binding
from jupyter_deque.node.job_folder import layout_of
from jupyter_deque.protocol.tasks import Layout, Place


class Backends:
    def __init__(self, store_id: str, own_host: Backend, agents: AgentsBackend) -> None:
        self._store_id, self.agents = store_id, agents
        self.by_name = {backend.name: backend for backend in (own_host, agents)}

    def get(self, name: str) -> Backend:
        if name not in self.by_name:
            raise ConnectionError("it has been removed")
        return self.by_name[name]

    def close(self) -> None:
        for backend in self.by_name.values():
            backend.close()

    def answering_for(self, binding: Binding) -> Backend:
        """Where its own has been removed, the agents', which reports a task on a node that it doesn't know as lost."""
        return self.by_name.get(binding.backend, self.agents)

    def of_pool(self, pool: str) -> Backend | None:
        """The cluster's, if the pool is one."""
        return next((backend for backend in self.by_name.values() if backend.pool == pool), None)

    def layout(self, binding: Binding, node: str, place: Place, attempt: int) -> Layout:
        return layout_of(self.get(binding.backend).paths(node), self._store_id, place, attempt)
