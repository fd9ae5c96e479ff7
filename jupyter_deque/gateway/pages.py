"""What the gateway shows a browser, and what it tells other clients in its place."""

import json
import time
from html import escape

from jupyter_deque.gateway.requests import Request
from jupyter_deque.model.errors import DequeError, Unreachable
from jupyter_deque.model.units import format_duration
from jupyter_deque.protocol.origins import OWN_PATHS, page_of

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 36rem; margin: 18vh auto 0; padding: 0 1rem }
h1 { font-size: 1.3rem } h1, p { overflow-wrap: anywhere } small, .aside { opacity: 0.75 }
form { display: flex; flex-wrap: wrap; gap: 0.5rem; align-items: center } input { flex: 1 }
input, button { font: inherit; padding: 0.3rem 0.6rem } [role=alert] { font-weight: 600 }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


class NotYet(Unreachable):
    """A browser is shown why it waits, and comes again by itself."""

    def __init__(self, reason: str, since: float | None = None, ready_at: float | None = None) -> None:
        super().__init__(reason)
        self.since, self.ready_at = since, ready_at


def _name_of(app: str) -> str:
    return f"The {page[0]} of job {page[1]}" if (page := page_of(app)) else app or "This app"


async def _show(request: Request, status: int, title: str, html: str, *fields: tuple[str, str]) -> None:
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><main><h1>{escape(title)}</h1>{html}</main></html>"
    )
    own = [("Content-Type", "text/html; charset=utf-8"), ("Content-Security-Policy", _POLICY), *fields]
    await request.answer(status, own, page.encode(errors="replace"))


async def run(request: Request, status: int, script: str, *fields: tuple[str, str]) -> None:
    """An empty page, which only sends the browser on."""
    page = f'<!doctype html><meta name="color-scheme" content="light dark"><script>{script}</script>'
    policy = f"{_POLICY}; script-src 'unsafe-inline'; connect-src 'self'"
    own = [("Content-Type", "text/html; charset=utf-8"), ("Content-Security-Policy", policy), *fields]
    await request.answer(status, own, page.encode())


def _in_seconds(seconds: float) -> str:
    return format_duration(max(round(seconds), 1))


async def refuse(request: Request, app: str, error: DequeError, sign_in_url: str = "") -> None:
    fields = [("WWW-Authenticate", 'Bearer realm="Deque"')] if error.status == 401 else []
    if error.status == 503:
        fields.append(("Retry-After", "5"))
    if not request.is_navigation:
        body = json.dumps(error.to_json()).encode()
        await request.answer(error.status, [("Content-Type", "application/json"), *fields], body)
        return
    html = f'<p role="status">{escape(error.message)}</p>'
    if isinstance(error, NotYet):
        times = [f"Waiting for {_in_seconds(time.time() - error.since)} so far."] if error.since else []
        if error.ready_at and error.ready_at > time.time():
            times.append(f"Expected in about {_in_seconds(error.ready_at - time.time())}.")
        html += f'<p class="aside">{" ".join(times)} This page opens the app when it is ready.</p>'
        await _show(request, 503, f"{_name_of(app)} is not ready yet", html, ("Refresh", "1"))
        return
    if sign_in_url and error.status in (401, 403):
        html += f'<p><a href="{escape(sign_in_url)}">Sign in again</a></p>'
    if error.status in (502, 503) and request.method == "GET":
        html += '<p class="aside">This page tries again every 10 seconds.</p>'
        fields.append(("Refresh", "10"))
    await _show(request, error.status, f"{_name_of(app)} cannot be opened", html, *fields)


async def sign_in_form(request: Request, app: str, path: str, error: DequeError | None = None) -> None:
    other_way = "" if page_of(app) else f" run <code>deque service open {escape(app)}</code>, or"
    html = f"""{f'<p role="alert">{escape(error.message)}</p>' if error else ""}
        <p>To sign in without a token,{other_way} press <b>Open</b> in JupyterLab's Deque panel.</p>
        <form method="post" action="{OWN_PATHS}sign-in">
        <input type="hidden" name="app" value="{escape(app)}"><input type="hidden" name="path" value="{escape(path)}">
        <label for="token">Token</label><input id="token" name="token" type="password" required autofocus>
        <button>Sign in</button></form>
        <p class="aside">Give your Deque token, or one that the service's owner made. The app never sees it.</p>"""
    await _show(request, error.status if error else 200, f"Sign in to {app}", html)
