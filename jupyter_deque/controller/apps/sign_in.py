"""Who may open an app. A one-time ticket becomes a session, which is a sealed cookie for that one app."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from cryptography.fernet import InvalidToken

from jupyter_deque.controller.apps.gateway import Gateway
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.auth.reading import require_reader
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.schedules.owners import Owners, submitter_of
from jupyter_deque.controller.services.routes import Routes
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.sealing import Key
from jupyter_deque.model.base import Model
from jupyter_deque.model.credentials import SERVICE_TOKEN_PREFIX
from jupyter_deque.model.errors import Conflict, Forbidden, NotFound, TooFast, Unauthenticated
from jupyter_deque.model.schedule import Submitter
from jupyter_deque.model.share import names_of
from jupyter_deque.protocol.apps import ServiceRoute
from jupyter_deque.protocol.gateway import SESSION_S, Reply, Ticket, Visitor
from jupyter_deque.protocol.origins import OWN_PATHS, page_of
from jupyter_deque.protocol.tasks import Report

TICKET_S, MAX_TICKETS_PER_VISITOR = 60, 100
MAX_PEERS = 4
"""A browser may use several addresses at once, such as one of IPv4 and one of IPv6."""


class _Session(Model):
    app: str
    ends_at: float
    user: str = ""
    known_as: Submitter = Submitter(trust="remote")
    token_id: str = ""
    token_digest: str = ""
    peers: list[str] = []
    proof: str = ""
    """Whoever shows this may add a peer."""


class _Issued(NamedTuple):
    session: _Session
    path: str
    ends_at: float


@dataclass
class SignIn:
    gateway: Gateway
    routes: Routes
    jobs: JobRepository
    reports: Mapping[int, Report]
    tokens: Tokens
    owners: Owners
    key: Key
    identify: Callable[[str], Awaitable[Caller | None]]
    clock: Callable[[], float]
    _tickets: dict[str, _Issued] = field(default_factory=dict)

    def _route_of(self, app: str) -> ServiceRoute | None:
        return next((route for route in self.routes.by_id.values() if f"{route.user}/{route.name}" == app), None)

    def _exists(self, app: str) -> bool:
        page = page_of(app)
        return page[1] in self.jobs.active if page else bool(self._route_of(app))

    def _admit(self, who: Caller | Visitor, app: str) -> tuple[Visitor, str]:
        """With the app's owner."""
        if isinstance(who, Caller):
            if who.job or who.is_agent:
                raise Forbidden("A job's or an agent's token opens no app. Make one with: deque service token NAME")
            visitor = Visitor(user=who.name, names=sorted(names_of(who.name, who.groups)))
        else:
            visitor = who
        if not (page := page_of(app)):
            if not (route := self._route_of(app)):
                raise NotFound(f"There is no service {app[:200]}. See them with: deque service list")
            visitor.require_access(route)
            return visitor, route.user
        if not isinstance(who, Caller):
            raise Unauthenticated("A service's token opens only that service. Give a token of your own.")
        job = self.jobs.get(page[1])
        if page[0] == "editor" and job.user != who.name:
            raise Forbidden(f"Job {job.id} is {job.user}'s, and only they can open its editor.")
        require_reader(who, job, self.jobs.shares)
        if job.ended:
            raise NotFound(f"Job {job.id} has ended. {job.reason}".strip())
        if page[0] == "editor":
            if job.spec.kind != "editor":
                raise NotFound(f"Job {job.id} runs no editor. Launch one from the Deque panel.")
            return visitor, job.user
        if not (report := self.reports.get(job.id)) or not report.dashboard:
            raise NotFound(f"Job {job.id} has no dashboard now. It has one while its Spark or Ray is up.")
        return visitor if job.user == who.name else visitor.but(reads=report.dashboard), job.user

    async def holder_of(self, token: str) -> Caller | Visitor:
        if token.startswith(SERVICE_TOKEN_PREFIX):
            return Visitor.holding(token)
        if not (caller := await self.identify(token)):
            raise Unauthenticated("This is not a token of Deque's. The owner makes one with: deque service token NAME")
        return caller

    async def by_token(self, app: str, token: str) -> Visitor:
        return self._admit(await self.holder_of(token), app)[0]

    def _session_in(self, app: str, cookie: str) -> _Session:
        try:
            session = _Session.model_validate_json(self.key.unseal(cookie))
        except (InvalidToken, ValueError):
            session = None
        if not session or session.app != app or session.ends_at < self.clock():
            raise Unauthenticated("Your sign-in has ended. Reload the page.")
        return session

    async def by_session(self, app: str, cookie: str) -> Visitor:
        if (session := self._session_in(app, cookie)).token_digest:
            return self._admit(Visitor(token_digest=session.token_digest, peers=session.peers), app)[0]
        if session.token_id and not self.tokens.is_valid(session.token_id):
            raise Unauthenticated("The token that you signed in with was revoked. Reload the page.")
        return self._admit(await self.owners.of(session.user, session.known_as), app)[0].but(peers=session.peers)

    async def ticket(self, who: Caller | Visitor, app: str, path: str, from_host: str | None = None) -> Ticket:
        visitor, owner = self._admit(who, app)
        site, now = await self.gateway.site(), self.clock()
        if not site.domain and visitor.user != owner and not site.host_apart_from(from_host):
            raise Conflict(
                f"Apps have the same host name as Jupyter, {site.hosts[0]}, so {owner}'s would share its cookies. "
                "Ask an admin to give them another, with `apps_url` or `apps_domain`."
            )
        session = _Session(app=app, ends_at=now + SESSION_S, user=visitor.user, token_digest=visitor.token_digest)
        if isinstance(who, Caller):
            known_as = submitter_of(who).but(groups=[])  # a browser drops a cookie of over 4 KiB
            session = session.but(known_as=known_as, token_id=who.token.id if who.token else "")
        self._tickets = {secret: issued for secret, issued in self._tickets.items() if issued.ends_at > now}
        holders = [(issued.session.user, issued.session.token_digest) for issued in self._tickets.values()]
        if holders.count((visitor.user, visitor.token_digest)) >= MAX_TICKETS_PER_VISITOR:
            raise TooFast(f"You have {MAX_TICKETS_PER_VISITOR} unused tickets. Wait a minute.", retry_after_s=TICKET_S)
        origin = site.origin_of(app, None if site.domain else self.gateway.port_of(owner, app, self._exists), from_host)
        path = quote(path.encode(errors="replace"), safe="/?#[]@!$&'()*+,;=:%") if path.startswith("/") else "/"
        self._tickets[secret := secrets.token_urlsafe(24)] = _Issued(session, path, now + TICKET_S)
        return Ticket(url=f"{origin}{OWN_PATHS}enter?ticket={secret}", origin=origin)

    def redeem(self, app: str, ticket: str, peer: str) -> Reply:
        issued = self._tickets.pop(ticket, None)
        if not issued or issued.session.app != app or issued.ends_at < self.clock():
            raise Unauthenticated("This link was used already, or is over a minute old. Open the app again.")
        session = issued.session.but(proof=secrets.token_urlsafe(24))
        return Reply(session=self._cookie_for(session, peer), proof=session.proof, location=issued.path)

    def move(self, app: str, cookie: str, proof: str, peer: str) -> Reply:
        session = self._session_in(app, cookie)
        if not proof or not secrets.compare_digest(session.proof.encode(), proof.encode()):
            raise Unauthenticated("This browser is not the one that signed in. Open the app again.")
        return Reply(session=self._cookie_for(session, peer))

    def _cookie_for(self, session: _Session, peer: str) -> str:
        session = session.but(peers=[*session.peers, peer][-MAX_PEERS:])
        return self.key.seal(session.model_dump_json(exclude_defaults=True))
