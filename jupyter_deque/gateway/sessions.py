"""A session works only from where it began, since a browser sends its cookie to every port of the host.

An origin's storage is not shared among ports. So a browser keeps a proof there, with which it moves its session when
its address has changed.
"""

import json

from jupyter_deque.gateway import pages
from jupyter_deque.gateway.requests import Request
from jupyter_deque.model.errors import Unauthenticated
from jupyter_deque.protocol.origins import OWN_PATHS

MOVE = f"{OWN_PATHS}move"


class Elsewhere(Unauthenticated):
    def __init__(self) -> None:
        super().__init__("You signed in from another address or account. Reload the page.")


def peer_of(request: Request, *, has_subdomains: bool) -> str:
    """A client can forge the field, but only a proxy's own connections count as the proxy's."""
    behind = request.fields.get("X-Forwarded-For", "").rpartition(",")[2].strip()[:100]
    if request.account is not None:
        return f"uid {request.account} {behind}"
    if behind and has_subdomains:  # the cookie goes only to the proxy's host, and an ingress has many addresses
        return "proxy"
    return f"{request.address} {behind}"


def may_move(request: Request) -> bool:
    return request.is_navigation and (request.account is None or "X-Forwarded-For" in request.fields)


def _literal(text: str) -> str:
    return json.dumps(text).replace("<", "\\u003c")


async def keep_proof(request: Request, proof: str, location: str, cookie: tuple[str, str]) -> None:
    keep = f"localStorage.setItem('deque-proof', {_literal(proof)})"
    await pages.run(request, 200, f"try {{ {keep} }} finally {{ location.replace({_literal(location)}) }}", cookie)


async def offer_move(request: Request, sign_in_url: str) -> None:
    script = f"""(async () => {{
        const answer = await fetch('{MOVE}', {{method: 'POST', body: localStorage.getItem('deque-proof')}});
        if (!answer.ok) throw answer;
        location.reload();
    }})().catch(() => location.replace({_literal(sign_in_url)}))"""
    await pages.run(request, 401, script)
