"""Which cookies an app gets and may set.

A subdomain has cookies of its own. A port shares its host's, so there each app's are stored under a prefix, and it is
given no others.
"""

import re
from dataclasses import dataclass

from jupyter_deque.protocol.gateway import SESSION_S

_OF_OTHERS = re.compile(r"(__host-|__secure-)?(deque-|jupyterhub-|username-)", re.IGNORECASE)
_READ_BY_SCRIPTS = ("_streamlit_xsrf",)
"""Its page sends back what it reads there, so the server must see the same. Any page of the host can read it."""


def _pairs(header: str) -> list[tuple[str, str]]:
    return [(name, value) for name, _, value in (pair.strip().partition("=") for pair in header.split(";")) if name]


@dataclass(frozen=True, slots=True)
class Jar:
    is_secure: bool
    port: int | None = None

    @property
    def _session_name(self) -> str:
        """With `__Host-`, no other subdomain can set it."""
        return f"{'__Host-' if self.is_secure else ''}deque-session{f'-{self.port}' if self.port else ''}"

    def session_in(self, header: str) -> str:
        """The last, since one that another app has planted for a longer path comes first."""
        return dict(_pairs(header)).get(self._session_name, "")

    def holding(self, session: str) -> str:
        secure = "; Secure" if self.is_secure else ""
        return f"{self._session_name}={session}; Path=/; Max-Age={SESSION_S}; HttpOnly; SameSite=Lax{secure}"

    def for_app(self, header: str) -> str:
        if not self.port:
            own = [(name, value) for name, value in _pairs(header) if not _OF_OTHERS.match(name)]
        else:
            prefix = f"deque-{self.port}-"
            pairs = [pair for pair in _pairs(header) if pair[0].startswith(prefix) or pair[0] in _READ_BY_SCRIPTS]
            own = [(name.removeprefix(prefix), value) for name, value in pairs]
        return "; ".join(f"{name}={value}" for name, value in own)

    def from_app(self, set_cookie: str) -> list[str]:
        """What the browser is sent in its place."""
        pair, *attributes = (part.strip() for part in set_cookie.split(";"))
        name, has_value, _ = pair.partition("=")
        if not (name := name.strip()) or not has_value:  # its value would come back alone, and pose as a pair
            return []
        if _OF_OTHERS.match(name):
            return []
        kinds = {attribute.partition("=")[0].strip().lower(): attribute for attribute in attributes}
        kinds.pop("domain", None)
        cookie = "; ".join([pair, *kinds.values()])
        if not self.port or name in _READ_BY_SCRIPTS:
            return [cookie]
        is_for_scripts = "httponly" not in kinds and name != "_xsrf"
        return [f"deque-{self.port}-{cookie}", *([cookie] if is_for_scripts else [])]
