"""A service: which of its replicas take requests, and which start, sleep or go."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from jupyter_deque.model.job_set import Stop, WakeAt
from jupyter_deque.model.service import ServiceRecord, Version
from jupyter_deque.protocol.apps import Open

DRAIN_S = 600
"""The longest that a replica is kept for the requests that it has."""
RENEW_AHEAD_S, LAST_CALL_S = 300, 60
"""Before a time limit: when the next replica is asked for, and when this one takes no more requests in any case."""
Phase = Literal["ready", "waking", "starting", "waiting", "stuck", "suspended"]
"""`stuck`: it should wake, but its node has no GPU for it. The order is that in which they are kept."""
_ORDER = ("ready", "waking", "starting", "waiting")


class Seen(NamedTuple):
    """A replica that is not being stopped."""

    job: int
    version: int
    phase: Phase
    deadline: float | None = None
    can_suspend: bool = False
    open: Open | None = Open()
    """None while the gateway may still send it requests."""
    left_at: float | None = None
    """When it stopped taking them."""
    is_in_the_way: bool = False
    """A newer version's replica would start if this one were gone, and not otherwise."""


class Start(NamedTuple):
    """Make a replica of the current version."""


class Suspend(NamedTuple):
    job: int


class Resume(NamedTuple):
    job: int


Action = Start | Suspend | Resume | Stop | WakeAt


class Decision(NamedTuple):
    targets: list[int]
    actions: list[Action]


def advance(service: ServiceRecord, replicas: Sequence[Seen], wanted: int, now: float) -> Decision:
    """An update's first replica is left alone. It takes no request until its version has become the current one."""
    version = service.current
    update = [one for one in replicas if service.next and one.version == service.next.number]
    ahead = _ahead_of(update, replicas)
    replicas = [one for one in replicas if one not in update and one not in ahead]
    fresh = [one for one in replicas if one.version == version.number and now < _renew_at(one, version)]
    stale = [one for one in replicas if one not in fresh]

    awake = sorted((one for one in fresh if one.phase in _ORDER), key=lambda one: (_ORDER.index(one.phase), one.job))
    kept, surplus = awake[:wanted], awake[wanted:]
    ready = [one for one in kept if one.phase == "ready"]
    stand_ins = [one for one in stale if one.phase == "ready" and now < _last_call_at(one, version)]
    stand_ins.sort(key=lambda one: (one.is_in_the_way, -one.job))
    targets = [one for one in [*ready, *stand_ins][:wanted] if not one.is_in_the_way]

    actions = _to_fill(service, fresh, wanted - len(kept), now)
    actions += [Stop(one.job, "It gave its place in the queue to an update.") for one in ahead]
    actions += [Suspend(one.job) for one in fresh if one.phase == "stuck" and len(ready) == wanted]
    for one in (one for one in [*surplus, *stale, *ready] if one not in targets):
        if now < (gone_at := _drained_at(one, version)):
            actions += [WakeAt(gone_at)] if one.left_at else []
        elif one in surplus and one.can_suspend and one.phase in ("ready", "waking"):
            actions.append(Suspend(one.job))
        else:
            actions.append(Stop(one.job, _why_stopped(one, version, is_surplus=one in surplus)))
    times = [at for one in targets for at in (_renew_at(one, version), _last_call_at(one, version))]
    actions += [WakeAt(at) for at in times if now < at < float("inf")]
    return Decision(sorted(one.job for one in targets), actions)


def _ahead_of(update: list[Seen], replicas: Sequence[Seen]) -> list[Seen]:
    """Old replicas that would take any room made for the update. While none serves, they keep their places."""
    if not any(one.phase == "ready" for one in replicas):
        return []
    last = max((one.job for one in update if one.phase == "waiting"), default=0)
    return [one for one in replicas if one.phase == "waiting" and one.job < last]


def _to_fill(service: ServiceRecord, fresh: list[Seen], missing: int, now: float) -> list[Action]:
    if missing <= 0 or service.refusal:
        return []
    sleepers = [one for one in fresh if one.phase == "suspended"][:missing]
    actions: list[Action] = [Resume(one.job) for one in sleepers]
    if len(sleepers) == missing:
        return actions
    if now < service.retry_at:
        return [*actions, WakeAt(service.retry_at)]
    # While it has not proved itself, one at a time is enough to find out, and holds fewer GPUs in vain.
    if service.failures:
        return actions if any(one.phase in ("starting", "waiting") for one in fresh) else [*actions, Start()]
    return [*actions, *[Start()] * (missing - len(sleepers))]


def _renew_at(one: Seen, version: Version) -> float:
    if one.phase != "ready" or one.deadline is None:
        return float("inf")
    ahead_s = RENEW_AHEAD_S + 2 * (version.start_s or 0)
    return one.deadline - min(ahead_s, version.pattern.choice.time_limit_s / 2)


def _last_call_at(one: Seen, version: Version) -> float:
    return (one.deadline or float("inf")) - min(LAST_CALL_S, version.pattern.choice.time_limit_s / 10)


def _drained_at(one: Seen, version: Version) -> float:
    """A browser's streams never end by themselves, so they get only the grace period if an update waits for them."""
    if one.open == Open():
        return 0
    if one.left_at is None:
        return float("inf")
    has_only_streams = one.open is not None and not one.open.requests
    return one.left_at + (version.pattern.spec.grace_period if has_only_streams and one.is_in_the_way else DRAIN_S)


def _why_stopped(one: Seen, version: Version, *, is_surplus: bool) -> str:
    if one.is_in_the_way:
        return "It made room for an update."
    if is_surplus:
        return "Its service had no more requests for it."
    if one.version != version.number:
        return f"Version {version.number} took its place."
    return "It neared its time limit, so another replica takes its place."
