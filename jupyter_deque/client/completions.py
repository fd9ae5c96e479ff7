"""The words that Tab offers for a job's id or a name."""

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import printable


def offer(route: str) -> dict[str, str]:
    """Words and their descriptions. Pressing Tab never starts a controller."""
    try:
        items = Connection().open("GET", route, start=False, timeout_s=2).json()
    except DequeError:
        return {}
    if route == "jobs":
        return {str(job["id"]): printable(f"{job['name']} ({job['state']})") for job in items}
    return {item["name"]: "" for item in items}
