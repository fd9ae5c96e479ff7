"""Submissions, which go through the client so that the files are read with the user's rights."""

from __future__ import annotations

import asyncio
import os
import shlex
import sys
from collections.abc import Callable
from typing import Any

from jupyter_server.auth.decorator import authorized
from tornado.web import authenticated

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.options import spec_of
from jupyter_deque.client.submission import rerun, submit
from jupyter_deque.jupyter.proxy import ProxyHandler
from jupyter_deque.jupyter.shells import kernel_shell
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.spec import Spec
from jupyter_deque.wire.shell import Shell


class SubmittingHandler(ProxyHandler):
    @property
    def key(self) -> str | None:
        return self.request.headers.get("Idempotency-Key")

    def spec(self) -> dict[str, Any]:
        """The body, with real paths, and with the text of a form read as the CLI would read it."""
        spec, problems = self.json_object(), dict[str, str]()
        readers: dict[str, Callable[[Any], object]] = {
            **dict.fromkeys(("file", "work_dir", "output", "environment.requirements"), self._real_path),
            "args": _words,
            "parameters": _parameters,
            "sweep": _axes,
        }
        for field, read in readers.items():
            parent, _, name = field.rpartition(".")
            part = spec.get(parent) if parent else spec
            if isinstance(part, dict) and name in part:
                try:
                    part[name] = read(part[name])
                except Invalid as error:
                    problems[field] = error.message
                    del part[name]
        if problems:
            problems |= _problems_of(spec)
            raise Invalid("\n".join(f"{field}: {message}" for field, message in problems.items()), fields=problems)
        return spec

    def _real_path(self, path: object) -> object:
        if not isinstance(path, str) or not path:
            return path
        if "\0" in path:
            raise Invalid("This holds a NUL character. Remove it.")
        return os.path.normpath(self.root / os.path.expanduser(path))


class JobsHandler(SubmittingHandler):
    is_preview = False

    @authenticated
    @authorized
    async def post(self, *_: str) -> None:
        await self.answer(await asyncio.to_thread(self._submit, self.spec()), 200 if self.is_preview else 201)

    def _submit(self, spec: dict[str, Any]) -> Any:
        file = spec["file"] if isinstance(spec.get("file"), str) else ""
        # A notebook's kernel stays in the spec. For anything else, a kernel only lends its Python.
        kernel = None if file.lower().endswith(".ipynb") else spec.pop("kernel", None)
        name = str(kernel or self.kernel_manager.default_kernel_name)
        folder = os.path.dirname(file) or str(self.root)
        shell = kernel_shell(folder, self.kernel_spec_manager, name, chosen=bool(kernel))
        return submit(Connection(), spec, shell, self.key, preview=self.is_preview)


class PreviewsHandler(JobsHandler):
    is_preview = True


class RerunHandler(SubmittingHandler):
    @authenticated
    @authorized
    async def post(self, *groups: str) -> None:
        shell = Shell(str(self.root), sys.executable)  # the new job keeps the old one's Python and variables
        await self.answer(await asyncio.to_thread(rerun, Connection(), groups[0], self.spec(), shell, self.key), 201)


def _words(line: object) -> object:
    try:
        return shlex.split(line) if isinstance(line, str) else line
    except ValueError as error:
        raise Invalid(f"{error}. Quote the arguments as you would in a shell.") from None


def _parameters(lines: object) -> object:
    return spec_of({"parameter": _assignments(lines)})["parameters"] if isinstance(lines, list) else lines


def _axes(lines: object) -> object:
    return spec_of({"sweep": _assignments(lines)})["sweep"] if isinstance(lines, list) else lines


def _assignments(lines: list[object]) -> list[str]:
    # People write `epochs = 3` in a form, as they do in a notebook.
    return ["=".join(part.strip() for part in str(line).split("=", 1)) for line in lines]


def _problems_of(spec: dict[str, Any]) -> dict[str, str]:
    """What the controller would say of the other fields, so that a form shows every mistake at once."""
    try:
        Spec.parse(spec)
    except Invalid as error:
        fields = error.details.get("fields")
        return fields if isinstance(fields, dict) else {}
    return {}
