"""A data set from the panel is read here, with the user's own rights, as the CLI would read it."""

import asyncio
import os
from functools import partial
from urllib.parse import unquote

from jupyter_server.auth.decorator import authorized
from tornado.web import authenticated

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.datasets import set_dataset
from jupyter_deque.jupyter.handler import API_PREFIX
from jupyter_deque.jupyter.proxy import ProxyHandler
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.raw_spec import text_at


class DatasetHandler(ProxyHandler):
    @authenticated
    @authorized
    async def put(self, *_: str) -> None:
        body = self.json_object()
        if not (source := text_at(body, "source")):
            await self.pass_on()
            return
        if "\0" in source:
            raise refuse("source", "This holds a NUL character. Remove it.")
        work = partial(
            set_dataset,
            Connection(),
            unquote(self.request.path.removeprefix(f"{self.base_url}{API_PREFIX}datasets/")),
            source if "://" in source else os.path.join(self.root, os.path.expanduser(source)),
            in_place=None if body.get("in_place") is None else bool(body["in_place"]),
            revision=self.get_query_argument("revision", None),
            description=body.get("description"),
            users=body.get("users"),
            groups=body.get("groups"),
        )
        await self.answer(await asyncio.to_thread(work), 200)
