"""What the controller tells the gateway about the apps that it serves, and what it hears back."""

from typing import NamedTuple

from jupyter_deque.model.base import Model

SERVICE_SOCKET = "service"
"""Each replica's, in its task's private folder."""


class Target(NamedTuple):
    job: int
    attempt: int


class Wait(Model):
    """Why no replica takes requests."""

    reason: str
    """Sentences for any visitor, so with nothing of the log or the command."""
    ready_at: float | None = None
    """When one is expected to. Null: that is not known."""
    is_hopeless: bool = False
    """Requests are refused at once, not held."""


class ServiceRoute(Model):
    id: int
    """Of its job set. A service that is made anew under an old name has another."""
    serial: int
    """Greater with each change of this route."""
    user: str
    name: str
    allow: list[str] = []
    token_digests: list[str] = []
    """SHA-256, in hex, of each whole token."""
    targets: list[Target] = []
    """The replicas that take new requests. What is open to any other goes on."""
    is_sticky: bool = False
    wait: Wait | None = None
    """Set while there are no targets."""


class Open(NamedTuple):
    """What is under way at one replica."""

    requests: int = 0
    streams: int = 0
    """WebSockets and server-sent events. These are not among the requests."""


class Traffic(Model):
    """Of one service. It is told at once when a request finds no target, or a route has changed, and else each
    second while there is news. Only requests that passed the access check count."""

    serial: int = 0
    """Of the route that the gateway has taken up."""
    open: dict[int, Open] = {}
    """By job."""
    held: int = 0
    """Requests that wait for a target. A browser that looks at the waiting page counts too."""
    concurrency: float = 0
    """The mean number of requests, streams and held ones since the last news. Sticky visitors count once each."""
    active_at: float = 0
    """When a request last began or ended."""
    requests: int = 0
    errors: int = 0
    """Answers of 500 and above. Both count from the gateway's start."""
    per_minute: int = 0
    p50_s: float | None = None
    p95_s: float | None = None
    """Until the answer's head, over the latest thousand requests."""
