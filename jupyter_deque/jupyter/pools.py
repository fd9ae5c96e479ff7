"""A kubeconfig from the panel is cut down to one context, as the CLI's is, before the controller sees it."""

import asyncio
import json
import tempfile

from jupyter_server.auth.decorator import authorized
from tornado.web import authenticated

from jupyter_deque.client.kubeconfig import read_kubeconfig
from jupyter_deque.jupyter.proxy import ProxyHandler
from jupyter_deque.model.errors import Invalid, refuse
from jupyter_deque.model.raw_spec import text_at


class PoolHandler(ProxyHandler):
    @authenticated
    @authorized
    async def put(self, *_: str) -> None:
        body = self.json_object()
        if text := text_at(body, "kubeconfig"):
            kubeconfig = await asyncio.to_thread(_one_context, text, text_at(body, "kubernetes", "context"))
            self.request.body = json.dumps(body | {"kubeconfig": kubeconfig}).encode()
        await self.pass_on()


def _one_context(text: str, context: str | None) -> str:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace") as file:
        file.write(text)
        file.flush()
        try:
            return read_kubeconfig(file.name, context)
        except Invalid as error:
            message = error.message.replace(file.name, "This").replace(" Check the path.", "")
            raise refuse("kubeconfig", message) from None
