"""Reading a request's JSON, within limits."""

from __future__ import annotations

import json

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.limits import check_plain
from jupyter_deque.model.text import decode

MAX_BODY_BYTES = 64 * 2**20


def parse_body(data: bytes) -> object:
    try:
        body = json.loads(decode(data, "The request").strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The request is not sound JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Invalid('The request must be a JSON object, such as {"command": "echo hello"}.')
    # An origin's variables may hold any bytes. Its shape is fixed, so its model bounds it.
    check_plain({key: value for key, value in body.items() if key != "origin"}, "The request")
    return body
