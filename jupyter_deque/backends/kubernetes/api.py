"""Calls to one API server.

Objects stay plain JSON, since building the client's models would cost more than all else for thousands of pods.
"""

import asyncio
import json
import re
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jupyter_deque.backends.kubernetes.credentials import CALLS_AT_ONCE, Credentials, load_credentials
from jupyter_deque.model.base import Json
from jupyter_deque.model.pool import Kubernetes
from jupyter_deque.transport.background import in_thread

CONNECT_TIMEOUT_S, ANSWER_TIMEOUT_S = 5, 30
CREDENTIALS_GOOD_FOR_S = 60


class Refused(Exception):
    """The API server's own no. Trouble that may pass is a ConnectionError instead."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, kubeconfig: str | None, settings: Kubernetes, scratch: Path) -> None:
        self._kubeconfig = kubeconfig
        self._settings = settings
        self._scratch = scratch
        self._credentials: Credentials | None = None
        self._loading = threading.Lock()
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)

    def credentials(self, stale: Credentials | None = None) -> Credentials:
        """Blocks. They are read again each minute and after a 401, since tokens rotate."""
        with self._loading:
            known = self._credentials
            if not known or known is stale or time.monotonic() > known.loaded_at + CREDENTIALS_GOOD_FOR_S:
                try:
                    known = self._credentials = load_credentials(self._kubeconfig, self._settings, self._scratch)
                except Exception as error:
                    why = re.sub(r"[\w+/=.-]{60,}", "…", str(error))[:300]
                    raise ConnectionError(f"its credentials cannot be loaded: {why}") from None
            return known

    def open(
        self, method: str, path: str, body: Json | None = None, *, patience_s: float = ANSWER_TIMEOUT_S, **query: object
    ) -> Any:
        """Blocks, and gives urllib3's response unread. `{namespace}` in the path is the pool's."""
        from urllib3 import Timeout
        from urllib3.exceptions import HTTPError

        credentials, is_renewed = self.credentials(), False
        for tries_left in reversed(range(5)):
            url = credentials.server + path.replace("{namespace}", credentials.namespace)
            try:
                response = credentials.connections.request(
                    method,
                    f"{url}?{urlencode(query)}" if query else url,
                    body=json.dumps(body) if body else None,
                    headers=credentials.headers | {"Content-Type": "application/json", "User-Agent": "jupyter-deque"},
                    timeout=Timeout(connect=CONNECT_TIMEOUT_S, read=patience_s),
                    retries=False,
                    preload_content=False,
                )
                if response.status < 300:
                    return response
                message = _message_of(response.data) or response.reason
            except (HTTPError, OSError, ValueError) as error:
                raise ConnectionError(_in_words(error)) from None
            if response.status == 401 and not is_renewed:
                credentials, is_renewed = self.credentials(stale=credentials), True
            elif response.status == 429 and tries_left:
                pause = response.headers.get("Retry-After", "")
                time.sleep(min(int(pause), 30) if pause.isdecimal() else 1)
            else:
                break
        if response.status == 401:
            raise ConnectionError("it does not accept the credentials")
        if response.status == 429 or response.status >= 500:
            raise ConnectionError(message)
        raise Refused(response.status, message)

    def read(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        try:
            return dict(json.loads(b"".join(chunks_of(self.open(method, path, body, **query)))))
        except (ValueError, TypeError):
            raise ConnectionError("the answer is not an API server's") from None

    async def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        async with self._turns:
            return await in_thread(partial(self.read, method, path, body, **query))


def chunks_of(response: Any) -> Iterator[bytes]:
    from urllib3.exceptions import HTTPError

    try:
        yield from response.stream(2**16)
    except (HTTPError, OSError, AttributeError, ValueError) as error:
        raise ConnectionError(_in_words(error)) from None
    finally:
        if not response.closed:
            response.close()
        response.release_conn()


def _message_of(data: bytes) -> str:
    try:
        return str(json.loads(data)["message"])[:1000]
    except (ValueError, KeyError, TypeError):
        return ""


def _in_words(error: BaseException) -> str:
    text = str(error)
    if found := re.search(r"certificate verify failed[^(]*|(?<=\] )[A-Z][a-z ]+|timed out", text):
        return found[0].strip().lower()
    return re.sub(r"<[^>]*>[:,]? ?", "", text)[:200] or type(error).__name__
