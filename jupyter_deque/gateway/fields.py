"""What an app is told of a request, and what of its answer a client gets."""

from dataclasses import dataclass
from urllib.parse import quote

from tornado.httputil import HTTPHeaders

from jupyter_deque.gateway.cookies import Jar
from jupyter_deque.transport.proxy import passed_on

DASHBOARD_HOST = "localhost"
_OURS_TO_SAY = ("x-forwarded-", "x-deque-", "forwarded", "x-real-ip", "proxy")
_BEYOND_THE_ORIGIN = ("Clear-Site-Data", "Strict-Transport-Security", "Alt-Svc", "Set-Cookie2")


def is_from_another_origin(method: str, fields: HTTPHeaders, origin: str) -> bool:
    """Apps are of one site, so SameSite doesn't keep one from using the visitor's session at another. Links pass."""
    site, sender = fields.get("Sec-Fetch-Site"), fields.get("Origin")
    if site in ("same-origin", "none"):
        return False
    if sender is not None:
        return sender.lower() != origin
    if site:
        return method != "GET" or fields.get("Sec-Fetch-Dest") != "document"
    return False  # over plain HTTP a browser says no more. It is kept from reading or framing the answer


def _is_ours_to_say(name: str) -> bool:
    return name.lower().replace("_", "-").startswith(_OURS_TO_SAY)  # WSGI reads `_` as `-`


@dataclass(slots=True)
class Passage:
    """How one request passes to its app."""

    scheme: str
    host: str
    jar: Jar | None
    """None for a caller with a token, who has no cookies, and to whom no page of the app's may act."""
    prefix: str = ""
    is_dashboard: bool = False

    def for_app(self, given: HTTPHeaders, user: str, address: str) -> list[tuple[str, str]]:
        fields = passed_on(given, _is_ours_to_say)
        if self.is_dashboard:  # they answer only what looks like their own host
            return [*(field for field in fields if field[0] not in ("Host", "Origin")), ("Host", DASHBOARD_HOST)]
        fields += [("X-Forwarded-Host", self.host), ("X-Forwarded-Proto", self.scheme), ("X-Forwarded-For", address)]
        if self.prefix:
            fields.append(("X-Forwarded-Prefix", self.prefix))
        if user:
            fields.append(("X-Deque-User", quote(user, safe="@+")))
        if self.jar:
            if cookies := self.jar.for_app("; ".join(given.get_list("Cookie"))):
                fields.append(("Cookie", cookies))
            if (referer := given.get("Referer", "")).startswith(f"{self.scheme}://{self.host}/"):
                fields.append(("Referer", referer))
        return fields

    def fit_answer(self, fields: HTTPHeaders) -> None:
        cookies = fields.get_list("Set-Cookie")
        for name in ("Set-Cookie", *_BEYOND_THE_ORIGIN):
            if name in fields:
                del fields[name]
        if self.jar:
            for cookie in cookies:
                for kept in self.jar.from_app(cookie):
                    fields.add("Set-Cookie", kept)
        fields.add("Content-Security-Policy", "frame-ancestors 'self'" if self.jar else "sandbox")
        fields["Cross-Origin-Resource-Policy"] = "same-origin"
        if not self.jar:
            fields["X-Content-Type-Options"] = "nosniff"
        if location := fields.get("Location"):
            fields["Location"] = self._outside(location)

    def _outside(self, location: str) -> str:
        """An app knows neither the prefix nor of TLS."""
        host = DASHBOARD_HOST if self.is_dashboard else self.host
        path = location.removeprefix(f"http://{host}").removeprefix(f"https://{host}")
        if not path.startswith("/") or path.startswith("//"):
            return location
        return path if path.startswith(f"{self.prefix}/") else self.prefix + path
