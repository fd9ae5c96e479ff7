"""Where browsers find each app. An app is a service, as `OWNER/NAME`, or a job's page, such as `editor-12`."""

import hashlib
import re
from urllib.parse import quote, urlencode, urlsplit

from jupyter_deque.model.base import Model

OWN_PATHS = "/.deque/"
"""The gateway answers these itself, on every origin."""
_PLAIN = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


def is_loopback(host: str) -> bool:
    return host.strip("[]") in ("localhost", "127.0.0.1", "::1") or host.endswith(".localhost")


def page_of(app: str) -> tuple[str, int] | None:
    """Which page of which job it is. None for anything else."""
    match = re.fullmatch(r"(dashboard|editor)-([1-9][0-9]{0,17})", app)
    return (match[1], int(match[2])) if match else None


def label_of(app: str) -> str:
    """No two apps have the same. Only the plain form has `--`, and only the hashed one ends in 20 characters of hex."""
    user, is_service, name = app.partition("/")
    if not is_service:
        return app
    # Two letters and `--` start an internationalised name.
    if _PLAIN.fullmatch(user) and _PLAIN.fullmatch(name) and len(name) != 2 and len(app) < 63:
        return f"{name}--{user}"
    words = "-".join(re.findall(r"[a-z0-9]+", f"{name}-{user}".lower()))[:40].rstrip("-")
    return f"{words or 'app'}-{hashlib.sha256(app.encode()).hexdigest()[:20]}"


class Site(Model):
    url: str
    """The gateway's base origin, where no app's code runs."""
    domain: str = ""
    """Each app has a subdomain of it. Empty: each has a port."""
    hosts: list[str] = []
    """The names under which those ports are reached, the best first."""
    hub_url: str = ""

    @property
    def scheme(self) -> str:
        return self.url.partition(":")[0]

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname or "")

    def url_of(self, user: str, name: str) -> str:
        return f"{self.url}/{quote(user, safe='@+')}/{name}/"

    def host_apart_from(self, jupyter_host: str | None) -> str | None:
        """A host's ports share its cookies. None if there is no name but Jupyter's."""
        taken = {(jupyter_host or "").strip("[]").lower(), urlsplit(self.hub_url).hostname}
        return next((host for host in self.hosts if host.strip("[]") not in taken), None)

    def origin_of(self, app: str, port: int | None, jupyter_host: str | None = None) -> str:
        if not self.domain:
            return f"{self.scheme}://{self.host_apart_from(jupyter_host) or self.hosts[0]}:{port}"
        port = urlsplit(self.url).port
        return f"{self.scheme}://{label_of(app)}.{self.domain}{f':{port}' if port else ''}"

    def label_in(self, host: str) -> str | None:
        """Of a Host field. None for the base origin."""
        name = host.lower().partition(":")[0]
        label, _, domain = name.partition(".")
        return label if self.domain and domain == self.domain and name != urlsplit(self.url).hostname else None

    def sign_in_url(self, app: str, path: str) -> str:
        if not self.hub_url:
            return f"{self.url}{OWN_PATHS}sign-in?{urlencode({'app': app, 'path': path})}"
        named = {"job": page[1], "page": page[0]} if (page := page_of(app)) else {"service": app}
        return f"{self.hub_url}/hub/user-redirect/deque/open?{urlencode({**named, 'path': path})}"
