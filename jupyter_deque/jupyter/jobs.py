"""Submissions, which go through the client so that the files are read with the user's rights."""

from __future__ import annotations

import asyncio
import os
import shlex
import sys
from typing import Any

from jupyter_server.auth.decorator import authorized
from tornado.web import authenticated

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.options import spec_of
from jupyter_deque.client.submission import rerun, submit
from jupyter_deque.jupyter.proxy import ProxyHandler
from jupyter_deque.jupyter.shells import kernel_shell
from jupyter_deque.model.errors import Invalid
from jupyter_deque.wire.shell import Shell


class SubmittingHandler(ProxyHandler):
    @property
    def key(self) -> str | None:
        return self.request.headers.get("Idempotency-Key")

    def spec(self) -> dict[str, Any]:
        """The body, with real paths, and with the text of a form read as the CLI would read it."""
        spec = self.json_object()
        for field in ("file", "work_dir", "output"):
            if isinstance(path := spec.get(field), str) and path:
                if "\0" in path:
                    raise _refusal(field, "This holds a NUL character. Remove it.")
                spec[field] = os.path.normpath(self.root / os.path.expanduser(path))
        if isinstance(line := spec.get("args"), str):
            try:
                spec["args"] = shlex.split(line)
            except ValueError as error:
                raise _refusal("args", f"{error}. Quote the arguments as you would in a shell.") from None
        if isinstance(lines := spec.get("parameters"), list):
            try:
                spec |= spec_of({"parameter": [_without_padding(str(line)) for line in lines]})
            except Invalid as error:
                raise _refusal("parameters", error.message) from None
        return spec


class JobsHandler(SubmittingHandler):
    @authenticated
    @authorized
    async def post(self, *_: str) -> None:
        await self.answer(await asyncio.to_thread(self._submit, self.spec()), 201)

    def _submit(self, spec: dict[str, Any]) -> Any:
        file = spec["file"] if isinstance(spec.get("file"), str) else ""
        # A notebook's kernel stays in the spec. For anything else, a kernel only lends its Python.
        kernel = None if file.lower().endswith(".ipynb") else spec.pop("kernel", None)
        name = str(kernel or self.kernel_manager.default_kernel_name)
        folder = os.path.dirname(file) or str(self.root)
        shell = kernel_shell(folder, self.kernel_spec_manager, name, chosen=bool(kernel))
        return submit(Connection(), spec, shell, self.key)


class RerunHandler(SubmittingHandler):
    @authenticated
    @authorized
    async def post(self, *groups: str) -> None:
        shell = Shell(str(self.root), sys.executable)  # the new job keeps the old one's Python and variables
        await self.answer(await asyncio.to_thread(rerun, Connection(), groups[0], self.spec(), shell, self.key), 201)


def _without_padding(assignment: str) -> str:
    """People write `epochs = 3` in a form, as they do in a notebook."""
    return "=".join(part.strip() for part in assignment.split("=", 1))


def _refusal(field: str, message: str) -> Invalid:
    return Invalid(f"{field}: {message}", fields={field: message})
