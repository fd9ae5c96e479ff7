"""One service: which replica takes a request, holding it while none can, and telling the controller of that."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

from jupyter_deque.gateway.controller import Controller
from jupyter_deque.gateway.meter import Meter
from jupyter_deque.gateway.pages import NotYet
from jupyter_deque.gateway.replicas import REST_S, Replica
from jupyter_deque.model.errors import Unreachable
from jupyter_deque.model.units import format_duration
from jupyter_deque.protocol.apps import Open, ServiceRoute, Target, Traffic, Wait
from jupyter_deque.transport.background import wait_at_most
from jupyter_deque.transport.wire import Wire

MAX_HELD, HOLD_S = 1000, 600
PAGE_AFTER_S = 2
"""A browser's navigation is held this long before it is shown why."""
LOOKS_S = 5
"""One that was shown the page counts as held for this long, by when it has come again."""
FOLLOW_UP_S = 2
"""Gradio posts a call, and then gets its result from the same replica."""
MAX_PINS = 10_000
_UNANSWERED = Wait(reason="Its replicas take no connection.")


@dataclass(slots=True)
class _Pin:
    replica: Replica
    streams: int = 0
    posts: int = 0
    follows_up_until: float = 0


class Service:
    def __init__(self, route: ServiceRoute, controller: Controller) -> None:
        self.route, self._controller, self.meter = route, controller, Meter()
        self._replicas: dict[Target, Replica] = {}
        self.targets: list[Replica] = []
        self._pins: dict[str, _Pin] = {}
        self._under_way: Counter[str] = Counter()
        self._total = self._held = 0
        self._lookers: dict[str, float] = {}
        self._waiting_since = 0.0
        self._changed = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._is_urgent = self._is_closed = False
        self._told: Traffic | None = None
        self.follow(route)

    def follow(self, route: ServiceRoute) -> None:
        self.route = route
        for target in route.targets:
            if target not in self._replicas:
                self._replicas[target] = Replica(target, self._controller)
        self.targets = [self._replicas[target] for target in route.targets]
        self._changed.set()
        self._changed = asyncio.Event()
        self.tell(at_once=True)

    def close(self) -> None:
        self._is_closed = True
        for replica in self._replicas.values():
            replica.close()

    def choose(self, turn: "Turn") -> Replica | None:
        now = time.monotonic()
        if (pin := self._pins.get(turn.visitor)) and pin.replica.rests_until <= now:
            # Where a replica has left, a page that is open there goes on, and so does a call. A new one does not.
            is_follow_up = turn.method == "GET" and (pin.posts or now < pin.follows_up_until)
            if pin.replica in self.targets or (not turn.shows_page and (pin.streams or is_follow_up)):
                return pin.replica
        awake = [replica for replica in self.targets if replica.rests_until <= now]
        return min(awake, key=lambda one: (one.requests + one.streams, one.chosen_at), default=None)

    def pin(self, visitor: str, replica: Replica) -> _Pin:
        pin = self._pins.pop(visitor, None)
        pin = self._pins[visitor] = pin if pin and pin.replica is replica else _Pin(replica)
        if len(self._pins) > MAX_PINS:
            del self._pins[next(iter(self._pins))]
        return pin

    async def hold(self, turn: "Turn") -> None:
        """Until there may be a replica for it. Raises Unreachable once it has waited long enough."""
        wait, now = self.route.wait or _UNANSWERED, time.monotonic()
        if wait.is_hopeless:
            raise Unreachable(wait.reason)
        if self._held >= MAX_HELD:
            raise Unreachable(f"{MAX_HELD} requests wait for this service already. {wait.reason}")
        self._waiting_since = self._waiting_since or time.time()
        left_s = turn.began_at + (PAGE_AFTER_S if turn.shows_page else HOLD_S) - now
        if left_s <= 0 and turn.shows_page:
            self._lookers[turn.visitor] = now + LOOKS_S
            raise NotYet(wait.reason, self._waiting_since, wait.ready_at)
        if left_s <= 0:
            raise Unreachable(f"No replica took this request in {format_duration(HOLD_S)}. {wait.reason}")
        self._held += 1
        self.tell(at_once=not (self._told and self._told.held))
        try:
            rests_s = min((one.rests_until - now for one in self.targets), default=left_s)
            await wait_at_most(self._changed, min(max(rests_s, REST_S), left_s))
        finally:
            self._held -= 1

    def count(self, visitor: str, change: int) -> None:
        if change > 0:
            self._lookers.pop(visitor, None)
        self._total += change
        self._under_way[visitor] += change
        if not self._under_way[visitor]:
            del self._under_way[visitor]
        self.meter.active_at = time.time()
        self._weigh()
        self.tell()

    def _weigh(self) -> None:
        self.meter.set_load((len(self._under_way) if self.route.is_sticky else self._total) + len(self._lookers))

    def tell(self, *, at_once: bool = False) -> None:
        if self._is_urgent or (self._timer and not at_once):
            return
        if self._timer:
            self._timer.cancel()
        self._is_urgent = at_once
        self._timer = asyncio.get_running_loop().call_later(0 if at_once else 1, self._report)

    def _report(self) -> None:
        self._timer, self._is_urgent, now = None, False, time.monotonic()
        if self._is_closed:
            return
        self._lookers = {visitor: until for visitor, until in self._lookers.items() if until > now}
        self._weigh()
        awaited = Counter(pin.replica for pin in self._pins.values() if now < pin.follows_up_until)
        under_way: dict[int, Open] = {}
        for target, replica in list(self._replicas.items()):
            has_left = replica not in self.targets
            requests = replica.requests + (awaited[replica] if has_left else 0)
            if requests or replica.streams:
                before = under_way.get(target.job, Open())
                under_way[target.job] = Open(before.requests + requests, before.streams + replica.streams)
            elif has_left:
                self._replicas.pop(target).close()
                self._pins = {visitor: pin for visitor, pin in self._pins.items() if pin.replica is not replica}
        if not (held := self._held + len(self._lookers)):
            self._waiting_since = 0
        traffic = self.meter.read().but(serial=self.route.serial, open=under_way, held=held)
        if traffic != self._told or traffic.concurrency:
            self._controller.report(self.route.id, traffic)
        self._told = traffic
        if traffic.concurrency or under_way or not self.meter.is_quiet:
            self.tell()


class Turn:
    """One request's way through a service. It counts from when it is made until it is closed."""

    keeps_inner = True

    def __init__(self, service: Service, visitor: str, method: str, *, shows_page: bool) -> None:
        self._service, self.visitor, self.method, self.shows_page = service, visitor, method, shows_page
        self.began_at = time.monotonic()
        self.is_reused = self._is_stream = False
        self._replica: Replica | None = None
        self._pin: _Pin | None = None
        service.count(visitor, 1)

    async def connect(self) -> Wire:
        """Nothing has been sent on it, so a replica that refuses costs the request only time."""
        service = self._service
        while True:
            self._leave()
            if not (replica := service.choose(self)):
                await service.hold(self)
                continue
            self._replica, replica.chosen_at = replica, time.monotonic()
            replica.requests += 1
            if service.route.is_sticky:
                self._pin = service.pin(self.visitor, replica)
                self._pin.posts += self.method == "POST"
            self.is_reused = bool(wire := replica.idle.take())
            if wire := wire or await replica.dial():
                return wire

    def answered(self, status: int, *, is_stream: bool = False) -> None:
        self._service.meter.count(status, time.monotonic() - self.began_at)
        if is_stream and self._replica:
            self._is_stream = True
            self._replica.requests -= 1
            self._replica.streams += 1
            if self._pin:
                self._pin.streams += 1

    def dropped(self) -> None:
        """The app may be dying. On a new connection, its host makes sure that it isn't."""
        assert self._replica
        self._replica.idle.close()

    def keep(self, wire: Wire) -> None:
        assert self._replica
        self._replica.idle.put(wire)

    def _leave(self) -> None:
        replica, pin, self._replica, self._pin = self._replica, self._pin, None, None
        if not replica:
            return
        replica.streams -= self._is_stream
        replica.requests -= not self._is_stream
        if pin:
            pin.streams -= self._is_stream
            if self.method == "POST":
                pin.posts -= 1
                pin.follows_up_until = time.monotonic() + FOLLOW_UP_S
        if not replica.requests and not replica.streams and replica not in self._service.targets:
            self._service.tell(at_once=True)

    def close(self) -> None:
        self._leave()
        self._service.count(self.visitor, -1)
