"""`URL@REF`, where the URL may hold an @ of its own."""

import re


def split_ref(text: str) -> tuple[str, str | None]:
    host = re.match(r"[\w+]+://[^/]*|[^/:]+:|", text)
    assert host
    path, at, ref = text[host.end() :].rpartition("@")
    return (text[: host.end()] + path, ref or None) if at and not path.endswith("/") else (text, None)


def without_login(text: str) -> str:
    """`text` without the names and passwords in its web addresses."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)
