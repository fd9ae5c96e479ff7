"""What every route of ours shares: who may call it, and how a refusal is answered."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_server.base.handlers import APIHandler
from tornado.iostream import StreamClosedError

from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.limits import too_deep

API_PREFIX = "deque/api/v1/"


class DequeHandler(APIHandler):
    auth_resource = "deque"
    # An open panel must not keep an idle server from being culled.
    _track_activity = False

    @property
    def root(self) -> Path:
        """The folder that Jupyter paths start from."""
        return Path(getattr(self.contents_manager, "root_dir", None) or self.settings["server_root_dir"]).expanduser()

    def json_object(self) -> dict[str, Any]:
        try:
            body = json.loads(self.request.body or b"{}")
        except RecursionError:
            raise too_deep("The request") from None
        except ValueError as error:
            raise Invalid(f"The request's body is not JSON: {error}.") from None
        if not isinstance(body, dict):
            raise Invalid('The request\'s body must be a JSON object, such as {"command": "echo hi"}.')
        return body

    async def answer(self, body: object, status: int = 200) -> None:
        self.set_status(status)
        with suppress(StreamClosedError):  # the browser left
            await self.finish(json.dumps(body))

    def log_exception(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if not isinstance(error, DequeError):
            super().log_exception(kind, error, trace)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        _, error, _ = kwargs.get("exc_info", (None, None, None))
        if isinstance(error, DequeError):
            self.set_status(error.status)
            self.finish(json.dumps(error.to_json()))
        else:
            super().write_error(status_code, **kwargs)
