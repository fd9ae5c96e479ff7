"""The messages on the line between the controller and its gateway, and how a visitor is let in."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from jupyter_deque.model.base import Json, Label, Model, Reference
from jupyter_deque.model.errors import Forbidden, Unauthenticated
from jupyter_deque.model.token import digest_of
from jupyter_deque.protocol.apps import ServiceRoute, Target, Traffic
from jupyter_deque.protocol.origins import Site

SESSION_S = 12 * 3600
MAX_PATH_CHARS = 4000


class TicketRequest(Model):
    """Name a service, or a job and its page."""

    service: Reference | None = None
    """OWNER/NAME, or the NAME of one of your own."""
    job: Annotated[int, Field(ge=1, lt=10**18)] | None = None
    page: Literal["dashboard", "editor"] | None = None
    path: Annotated[str, Field(max_length=MAX_PATH_CHARS)] = "/"
    """Where in the app to go, with any query."""
    from_host: Label | None = None
    """The host name of the page that asks. Where apps have ports, they keep away from its cookies."""

    @model_validator(mode="after")
    def _names_one_app(self) -> Self:
        if bool(self.service) == bool(self.job) or bool(self.job) != bool(self.page):
            raise ValueError("give either `service`, or both `job` and `page`.")
        if not self.path.startswith("/"):
            raise ValueError("`path` must start with /.")
        return self


class Ticket(Model):
    url: str
    """Signs one browser in to the app, once, within a minute."""
    origin: str
    """The app's own. `GET /.deque/ping` there answers 204 to anyone."""


class Visitor(Model):
    """A user, or whoever holds a service's token."""

    user: str = ""
    names: list[str] = []
    """Those under which something may be shared with them."""
    token_digest: str = ""
    reads: str | None = None
    """The name of a dashboard that they may only read."""
    peers: list[str] = []
    """Where their session works from."""

    @classmethod
    def holding(cls, service_token: str) -> Self:
        return cls(token_digest=digest_of(service_token))

    def require_access(self, route: ServiceRoute) -> None:
        """An admin has none as such, since a service is its owner's code with its owner's rights."""
        if self.token_digest:
            if self.token_digest not in route.token_digests:
                raise Unauthenticated(
                    "This token is not one of this service's, or was revoked. "
                    f"{route.user} makes one with: deque service token {route.name}"
                )
        elif self.user != route.user and not any(name in route.allow for name in self.names):
            raise Forbidden(
                f"This service is {route.user}'s, and is not open to {self.user}. "
                f"Ask them to add you with: deque service set {route.name} --allow"
            )


class Question(Model):
    kind: Literal["bearer", "session", "sign_in", "ticket", "move", "tunnel", "page"]
    """Who holds this token or session; a ticket for this token; a session for this ticket or proof; a connection."""
    number: int = 0
    app: str = ""
    secret: str = ""
    peer: str = ""
    proof: str = ""
    path: str = "/"
    target: Target | None = None
    wakes: bool = False


class Reply(Model):
    number: int = 0
    error: Json | None = None
    visitor: Visitor | None = None
    session: str = ""
    proof: str = ""
    location: str = ""


class Setup(Model):
    site: Site
    certificate: tuple[str, str | None] | None = None
    """The files of its chain and its key."""


class ToGateway(Model):
    """One that says nothing else brings a listening socket."""

    setup: Setup | None = None
    route: ServiceRoute | None = None
    withdrawn: int | None = None
    ports: dict[int, str] | None = None
    """The app at each."""
    has_rights_changed: bool = False
    reply: Reply | None = None


class FromGateway(Model):
    traffic: tuple[int, Traffic] | None = None
    question: Question | None = None
