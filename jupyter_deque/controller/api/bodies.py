"""Reading a request's JSON, within limits."""

import json

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.limits import check_json_values, check_plain, too_deep
from jupyter_deque.model.text import decode

MAX_BODY_BYTES = 64 * 2**20
_FILES = ("text", "notebook", "kubeconfig")
"""The fields that hold a whole file, whose reader has limits of its own."""


def parse_body(data: bytes) -> object:
    check_json_values(text := decode(data, "The request"), "The request")
    try:
        body = json.loads(text.strip() or "{}")
    except RecursionError:
        raise too_deep("The request") from None
    except ValueError as error:
        raise Invalid(f"The request is not sound JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Invalid('The request must be a JSON object, such as {"command": "echo hello"}.')
    check_plain([body.get(key) for key in _FILES], "The request", most_chars=MAX_BODY_BYTES)
    # An origin's variables may hold any bytes. Its shape is fixed, so its model bounds its depth.
    check_plain({key: value for key, value in body.items() if key not in ("origin", *_FILES)}, "The request")
    return body
