"""A service is a job set whose jobs, the replicas, answer requests at one address."""

from collections.abc import Callable
from typing import Literal, Self

from jupyter_deque.model.base import Json, Model, Time
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.schedule import Submitter
from jupyter_deque.model.serving import AppKind, Bounds, Concurrency, Readers, Serving

ServiceState = Literal["starting", "ready", "updating", "asleep", "waking", "failing"]
ReplicaState = Literal["waiting", "starting", "ready", "draining", "suspended", "waking", "stopping"]


class Version(Model):
    """What one `up` asked for."""

    number: int
    pattern: JobRecord
    """Each of its replicas, but for the id."""
    options: Json
    """As they were typed."""
    what: str
    folder: str
    set_at: float
    ready_at: float | None = None
    """When its first replica was."""
    start_s: float | None = None
    """How long its latest one took to get ready."""

    @property
    def idle_timeout_s(self) -> float:
        return self.pattern.spec.idle_timeout or 0

    @property
    def serving(self) -> Serving:
        assert self.pattern.spec.service
        return self.pattern.spec.service

    def with_settings(self, settings: Json) -> Self:
        if not settings:
            return self
        choices = [
            choice.but(spec=choice.spec.but(service=(choice.spec.service or self.serving).but(**settings)))
            for choice in self.pattern.choices
        ]
        options = self.options | {"service": (self.options.get("service") or {}) | settings}
        return self.but(pattern=self.pattern.but(choices=choices), options=options)


class ReplicaRecord(Model):
    version: int
    ready_at: float | None = None
    """When it first was."""


class Failure(Model):
    job: int
    version: int
    reason: str
    at: Time


class ServiceToken(Model):
    id: str
    created_at: Time


class StoredToken(ServiceToken):
    digest: str


class NewServiceToken(ServiceToken):
    token: str
    """It is shown this once."""


class ServiceRecord(Model):
    current: Version
    next: Version | None = None
    """An update that has yet to get ready."""
    versions: int = 1
    """How many there have been."""
    allow: list[str] = []
    tokens: list[StoredToken] = []
    submitter: Submitter
    refusal: str = ""
    """Why its owner may start no replica now."""
    replicas: dict[int, ReplicaRecord] = {}
    """By job. One that has ended stays until that is accounted for."""
    failures: int = 0
    """Of the current version's replicas, in a row."""
    retry_at: float = 0
    failure: Failure | None = None
    """The latest, while it still matters."""

    @property
    def newest(self) -> Version:
        return self.next or self.current

    def with_versions(self, how: Callable[[Version], Version]) -> Self:
        return self.but(current=how(self.current), next=self.next and how(self.next))

    def with_settings(self, settings: Json) -> Self:
        """Those of a `ServiceChange`."""
        changed = self.with_versions(lambda version: version.with_settings(settings))
        return changed.but(allow=settings.get("allow", self.allow))

    def with_patterns(self, how: Callable[[JobRecord], JobRecord]) -> Self:
        """For the replicas that are yet to come."""
        return self.with_versions(lambda version: version.but(pattern=how(version.pattern)))


class ServiceChange(Model):
    """What is left unset stays as it is."""

    replicas: Bounds = "0..1"
    allow: Readers = []
    concurrency: Concurrency | None = None
    """Null: the default."""


class Replica(Model):
    job: int
    version: int
    state: ReplicaState
    node: str | None
    requests: int
    """Those that are open, with streams."""
    reason: str = ""


class Service(Model):
    """As the API shows it. Someone who is only allowed to open it gets none of the fields from `what` on."""

    id: str
    """Of its job set, such as s7."""
    name: str
    user: str
    url: str
    state: ServiceState
    reason: str
    app: AppKind
    version: int
    """The one that serves."""
    min_replicas: int
    max_replicas: int
    ready: int
    """How many replicas take requests."""
    requests: int
    errors: int
    """Both count from the controller's start."""
    requests_per_minute: int
    latency_p50_s: float | None
    latency_p95_s: float | None
    set_at: Time
    certificate: str = ""
    """The URL's, as PEM, if no authority vouches for it. A list of services leaves this out."""
    what: str = ""
    """The file or the command."""
    folder: str = ""
    allow: list[str] = []
    replicas: list[Replica] = []
    tokens: list[ServiceToken] = []
    failure: Failure | None = None
    log_job: int | None = None
    """The replica whose log tells most: the one that failed, or else the newest."""
    log_tail: str = ""
    """The end of the failed one's log. A list of services leaves this out, and the next."""
    spec: Json | None = None
    """The options of the latest `up`. With `like`, a masked value stands for the old one."""
    logs_url: str | None = None
    """Its view in the team's log search."""
    warnings: list[str] = []
