"""Finds the app that a request is for, and lets its visitor in or sends them to sign in."""

import asyncio
from contextlib import closing
from urllib.parse import parse_qsl, unquote

from jupyter_deque.gateway import pages, readers, sessions
from jupyter_deque.gateway.controller import Controller
from jupyter_deque.gateway.cookies import Jar
from jupyter_deque.gateway.fields import Passage, is_from_another_origin
from jupyter_deque.gateway.forwarding import forward
from jupyter_deque.gateway.job_pages import PageTurn
from jupyter_deque.gateway.replicas import Idle
from jupyter_deque.gateway.requests import Request
from jupyter_deque.gateway.service import Service, Turn
from jupyter_deque.gateway.visits import MAX_SECRET_CHARS, Credential, Visit, Visits
from jupyter_deque.model.errors import DequeError, Forbidden, NotFound, Unauthenticated
from jupyter_deque.protocol.apps import ServiceRoute
from jupyter_deque.protocol.gateway import MAX_PATH_CHARS, Question
from jupyter_deque.protocol.origins import OWN_PATHS, Site, label_of, page_of
from jupyter_deque.transport.wire import bearer_in

MAX_EDITORS_KEPT = 1000


class Apps:
    def __init__(self, site: Site, controller: Controller) -> None:
        self._site, self._controller = site, controller
        self.visits = Visits(controller)
        self.at_port: dict[int, str] = {}
        self._services: dict[str, Service] = {}
        self._at_label: dict[str, str] = {}
        self._editors: dict[str, Idle] = {}

    def follow(self, route: ServiceRoute) -> None:
        app = f"{route.user}/{route.name}"
        if (service := self._services.get(app)) and service.route.id == route.id:
            service.follow(route)
            self.visits.follow(app, route)
            return
        if service:
            self.withdraw(service.route.id)
        self._services[app], self._at_label[label_of(app)] = Service(route, self._controller), app

    def withdraw(self, service_id: int) -> None:
        for app in [app for app, service in self._services.items() if service.route.id == service_id]:
            self.visits.follow(app, None)
            self._services.pop(app).close()
            del self._at_label[label_of(app)]

    async def serve(self, request: Request, port: int) -> None:
        """Raises OSError if the answer broke off."""
        app, within = "", request.target
        await self._controller.catch_up()
        try:
            if request.target.partition("?")[0] == f"{OWN_PATHS}ping":
                await request.answer(204)
                return
            if port in self.at_port:
                app = self.at_port[port]
                await self._at_own_origin(request, app, Jar(self._site.scheme == "https", port))
            elif (label := self._site.label_in(request.fields["Host"])) is not None:
                app = label if page_of(label) else self._at_label.get(label, "")
                await self._at_own_origin(request, app, Jar(self._site.scheme == "https"))
            elif request.target.startswith(OWN_PATHS):
                await self._sign_in(request)
            else:
                app, prefix, within = _split(request.target)
                await self._at_base(request, app, prefix, within)
        except DequeError as error:
            if request.is_answered:
                raise ConnectionAbortedError from None
            await pages.refuse(request, app, error, self._site.sign_in_url(app, "/") if app else "")

    def _require_app(self, app: str) -> None:
        if app not in self._services and not page_of(app):
            raise NotFound("No service has this address. See those that are up with: deque service list")

    async def _at_base(self, request: Request, app: str, prefix: str, within: str) -> None:
        self._require_app(app)
        site = self._site
        if token := bearer_in(request.fields):
            passage = Passage(site.scheme, request.fields["Host"], None, prefix)
            await self._let_in(request, Credential("bearer", app, token), within, passage)
            return
        if not request.is_navigation:
            raise _needs_token(app)
        port = next((port for port, other in self.at_port.items() if other == app), None)
        has_origin = site.domain or port
        await request.redirect(site.origin_of(app, port) + within if has_origin else site.sign_in_url(app, within))

    async def _at_own_origin(self, request: Request, app: str, jar: Jar) -> None:
        self._require_app(app)
        site, host = self._site, request.fields["Host"]
        origin = f"{site.scheme}://{host.lower()}"
        if request.target.startswith(f"{OWN_PATHS}enter?"):
            return await self._enter(request, app, jar, origin)
        passage = Passage(site.scheme, host, jar, is_dashboard=app.startswith("dashboard-") and "/" not in app)
        try:
            if session := jar.session_in("; ".join(request.fields.get_list("Cookie"))):
                if is_from_another_origin(request.method, request.fields, origin):
                    raise Forbidden("Another page may not use this app in your name. Open it in a tab of its own.")
                if request.target == sessions.MOVE:
                    return await self._move(request, app, jar, session)
                credential = Credential("session", app, session)
            elif token := bearer_in(request.fields):
                credential, passage.jar = Credential("bearer", app, token), None
            else:
                raise _needs_token(app)
            await self._let_in(request, credential, request.target, passage)
        except Unauthenticated as error:
            if not request.is_navigation or request.is_answered:
                raise
            sign_in_url = site.sign_in_url(app, request.target[:MAX_PATH_CHARS])
            if isinstance(error, sessions.Elsewhere) and request.method == "GET":
                return await sessions.offer_move(request, sign_in_url)
            await request.redirect(sign_in_url)

    def _peer_of(self, request: Request) -> str:
        return sessions.peer_of(request, has_subdomains=bool(self._site.domain))

    async def _enter(self, request: Request, app: str, jar: Jar, origin: str) -> None:
        ticket = dict(parse_qsl(request.target.partition("?")[2])).get("ticket", "")[:100]
        reply = await self._controller.check(
            Question(kind="ticket", app=app, secret=ticket, peer=self._peer_of(request))
        )
        location, cookie = origin + reply.location, ("Set-Cookie", jar.holding(reply.session))
        if sessions.may_move(request):
            await sessions.keep_proof(request, reply.proof, location, cookie)
        else:
            await request.redirect(location, cookie)

    async def _move(self, request: Request, app: str, jar: Jar, session: str) -> None:
        proof = request.body[:100].decode("latin-1") if isinstance(request.body, bytes) else ""
        question = Question(kind="move", app=app, secret=session[:MAX_SECRET_CHARS], proof=proof)
        reply = await self._controller.check(question.but(peer=self._peer_of(request)))
        await request.answer(204, [("Set-Cookie", jar.holding(reply.session))])

    async def _sign_in(self, request: Request) -> None:
        path, _, query = request.target.partition("?")
        is_post, body = request.method == "POST", request.body if isinstance(request.body, bytes) else b""
        given = dict(parse_qsl(body.decode("latin-1") if is_post else query))
        app, within = given.get("app", ""), given.get("path", "/")[:MAX_PATH_CHARS]
        self._require_app(app if path == f"{OWN_PATHS}sign-in" else "")
        if not is_post:
            await pages.sign_in_form(request, app, within)
            return
        if is_from_another_origin("POST", request.fields, f"{self._site.scheme}://{request.fields['Host'].lower()}"):
            raise Forbidden("Another page may not sign you in.")
        token = given.get("token", "").strip()[:MAX_SECRET_CHARS]
        try:
            reply = await self._controller.check(Question(kind="sign_in", app=app, secret=token, path=within))
        except DequeError as error:
            await pages.sign_in_form(request, app, within, error)
            return
        await request.redirect(reply.location)

    async def _let_in(self, request: Request, credential: Credential, target: str, passage: Passage) -> None:
        visitor, app = await self.visits.visitor_of(credential), credential.app
        if credential.kind == "session" and self._peer_of(request) not in visitor.peers:
            raise sessions.Elsewhere
        self._require_app(app)  # it may have gone meanwhile
        shows_page = request.method == "GET" and bool(passage.jar) and request.is_navigation
        turn: Turn | PageTurn
        if service := self._services.get(app):
            visitor.require_access(service.route)
            turn = Turn(service, credential.secret, request.method, shows_page=shows_page)
        else:
            idle = None if passage.is_dashboard else self._idle_of(app)  # a dashboard takes one request a connection
            turn = PageTurn(self._controller, app, idle, shows_page=shows_page, wakes=not visitor.reads)
        task = asyncio.current_task()
        assert task
        self.visits.open.add(visit := Visit(credential, visitor, task))
        with closing(turn):
            try:
                if visitor.reads is not None:
                    assert isinstance(turn, PageTurn)
                    await readers.serve(request, visitor.reads, passage, turn)
                else:
                    await forward(request, target, visitor.user, passage, turn)
            except asyncio.CancelledError:
                if not visit.cut_by or task.uncancel():
                    raise
                raise visit.cut_by from None
            except DequeError as error:
                if not isinstance(error, pages.NotYet):
                    turn.answered(error.status)
                raise
            finally:
                self.visits.open.discard(visit)

    def _idle_of(self, app: str) -> Idle:
        if len(self._editors) > MAX_EDITORS_KEPT:
            self._editors.clear()
        return self._editors.setdefault(app, Idle())


def _split(target: str) -> tuple[str, str, str]:
    """The service that /USER/NAME/... names, that prefix, and the rest."""
    path, mark, query = target.partition("?")
    _, user, name, within = [*path.split("/", 3), "", ""][:4]
    return f"{unquote(user)}/{unquote(name)}" if name else "", f"/{user}/{name}", f"/{within}{mark}{query}"


def _needs_token(app: str) -> Unauthenticated:
    if page_of(app):
        return Unauthenticated("You are not signed in. Open this page from JupyterLab's Deque panel.")
    return Unauthenticated(
        "This service needs the header `Authorization: Bearer TOKEN`. "
        f"Its owner makes a token with: deque service token {app.partition('/')[2]}"
    )
