"""Adds a node over SSH, with the keys and known hosts of whoever runs this server."""

from jupyter_server.auth.decorator import authorized
from tornado.web import authenticated

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.ssh import NewNode, add_node
from jupyter_deque.jupyter.handler import DequeHandler
from jupyter_deque.transport.background import in_thread


class SshHandler(DequeHandler):
    @authenticated
    @authorized
    async def post(self) -> None:
        from jupyter_deque.jupyter.ssh_request import SshRequest  # pydantic would slow Jupyter's start

        new = NewNode(**SshRequest.parse(self.json_object()).model_dump(exclude_none=True))
        notes: list[str] = []
        node = await in_thread(lambda: add_node(Connection(), new, notes.append))
        # The first note only says that the installation has begun.
        await self.answer(node | {"warnings": notes[1:]}, 201)
