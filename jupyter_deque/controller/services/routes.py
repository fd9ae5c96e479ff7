"""Where the loop and the gateway meet: which replicas take requests, and what traffic they have."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.protocol.apps import ServiceRoute, Traffic


@dataclass
class Routes:
    wakeup: Wakeup
    by_id: dict[int, ServiceRoute] = field(default_factory=dict)
    traffic: dict[int, Traffic] = field(default_factory=dict)
    """The latest of each service."""
    with_news: set[int] = field(default_factory=set)
    """The services whose traffic the loop has yet to look at."""
    listeners: list[Callable[[int], None]] = field(default_factory=list)
    """Each is told the id of a service whose route has changed or gone."""

    def publish(self, route: ServiceRoute) -> ServiceRoute:
        """Its serial is set here."""
        before = self.by_id.get(route.id)
        if before and route.but(serial=before.serial) == before:
            return before
        self.by_id[route.id] = route = route.but(serial=before.serial + 1 if before else 1)
        self._tell(route.id)
        return route

    def withdraw(self, service_id: int) -> None:
        self.traffic.pop(service_id, None)
        if self.by_id.pop(service_id, None):
            self._tell(service_id)

    def _tell(self, service_id: int) -> None:
        for listener in self.listeners:
            listener(service_id)

    def hear(self, service_id: int, traffic: Traffic) -> None:
        if service_id in self.by_id:
            self.traffic[service_id] = traffic
            self.with_news.add(service_id)
            self.wakeup.wake()
