"""Carries a request that has been let in to its app, and the answer back."""

from jupyter_deque.gateway.fields import Passage
from jupyter_deque.gateway.job_pages import PageTurn
from jupyter_deque.gateway.requests import Request
from jupyter_deque.gateway.service import Turn
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.transport.proxy import Exchange, Upload, asks_for_websocket


class BadAnswer(DequeError):
    code, status = "bad_answer", 502


async def forward(request: Request, target: str, user: str, passage: Passage, turn: Turn | PageTurn) -> None:
    """Raises a DequeError if nothing was answered, and OSError if the answer broke off."""
    fields, is_upgrade = passage.for_app(request.fields, user, request.address), asks_for_websocket(request.fields)
    may_repeat = request.method in ("GET", "HEAD") and not isinstance(request.body, Upload)
    while True:
        exchange = Exchange(await turn.connect(), request.method, is_upgrade=is_upgrade, keeps_inner=turn.keeps_inner)
        try:
            if request.fields.get("Expect", "").lower() == "100-continue" and isinstance(request.body, Upload):
                await request.client.send(b"HTTP/1.1 100 Continue\r\n\r\n")
            try:
                await exchange.ask(target, fields, request.body)
            except OSError as error:
                if exchange.upload_error:
                    raise Invalid(f"This request is not sound HTTP: {exchange.upload_error}.") from None
                turn.dropped()
                if may_repeat and turn.is_reused:  # the app may have closed that connection just then
                    may_repeat = False
                    continue
                raise BadAnswer(f"The app gave no answer: {error}. Its log may say why.") from None
            is_stream = exchange.fields.get("Content-Type", "").startswith("text/event-stream")
            turn.answered(exchange.status, is_stream=is_stream or exchange.status == 101)
            passage.fit_answer(exchange.fields)
            if is_stream:
                exchange.fields["X-Accel-Buffering"] = "no"  # for an nginx in front
            if exchange.status == 101:
                request.client.on_end = None  # its last frames are still to be passed on
            request.is_answered = True
            request.keeps_alive = await exchange.pass_on(
                request.client, keeps_client=request.keeps_alive, knows_chunks=not request.is_http_1_0
            )
            return
        finally:
            if inner := exchange.close():
                turn.keep(inner)
