"""Routes for the files under Jupyter's root folder, where JupyterLab can open them."""

import asyncio
import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from jupyter_server.auth.decorator import authorized
from tornado.web import authenticated

from jupyter_deque.formats.files import notebook_text
from jupyter_deque.formats.paths import not_utf8
from jupyter_deque.formats.shipped import shipped_folder
from jupyter_deque.jupyter import upstream
from jupyter_deque.jupyter.copies import INDEX_NAME, Copies
from jupyter_deque.jupyter.handler import DequeHandler
from jupyter_deque.model.errors import Conflict, DequeError, Invalid, NotFound, TooLarge
from jupyter_deque.model.text import listing

OUTPUTS_FOLDER = "deque-outputs"
SAMPLES_FOLDER = "deque-samples"
MAX_COPY_BYTES = 2**30  # JupyterLab reads a file whole to show it


class CopyHandler(DequeHandler):
    async def answer_with(self, copy: Path | None) -> None:
        if copy is None:
            raise Conflict("The copy changed while it was being made. Try again.")
        await self.answer({"path": copy.relative_to(self.root).as_posix()})


class CopyOutputHandler(CopyHandler):
    @authenticated
    @authorized
    async def post(self) -> None:
        body = self.json_object()
        job_id, path = body.get("job"), body.get("path")
        if not isinstance(job_id, int) or not isinstance(path, str):
            raise Invalid('Name a job and one of its outputs, like {"job": 7, "path": "train.ipynb"}.')
        relative = PurePosixPath(path)
        if relative.is_absolute() or ".." in relative.parts or relative.name == INDEX_NAME:
            raise Invalid(f'"{path}" is not an output. Give a path inside the job\'s output folder.')
        job = await _read(f"jobs/{job_id}")
        file = next((file for file in await _read(f"jobs/{job_id}/outputs") if file["path"] == path), None)
        if file is None:
            raise NotFound(f'Job {job_id} has no output "{path}". Its tab lists those that it has.')
        if file["size_bytes"] > MAX_COPY_BYTES:
            raise TooLarge(f"{path} is too large to open. Download it, or run: deque fetch {job_id} FOLDER")

        name = re.sub(r"[^\w.]+", "-", job["name"])[:40].strip("-.")
        copies = Copies(self.root / OUTPUTS_FOLDER / f"{job_id}-{name}".rstrip("-") / relative.parent)
        # A tab's title is its file's name, and an executed notebook is named as its original.
        is_notebook = relative.suffix.lower() == ".ipynb"
        copy_name = f"{relative.stem}-job-{job_id}{relative.suffix}" if is_notebook else relative.name
        version = f"{file['size_bytes']} {file['modified_at']}"
        with _writing_in(copies.folder):
            if not copies.find(copy_name, version):
                async with upstream.ask("GET", f"jobs/{job_id}/outputs/{quote(path)}") as answer:
                    await upstream.raise_refusal(answer)
                    with copies.write(copy_name, version) as copy:
                        async for chunk in answer.chunks():
                            await asyncio.to_thread(copy.write, chunk)
        await self.answer_with(copies.find(copy_name, version))


class CopySampleHandler(CopyHandler):
    @authenticated
    @authorized
    async def post(self) -> None:
        name = str(self.json_object().get("name"))
        samples = {path.name: path for path in (shipped_folder() / "samples").iterdir() if path.is_file()}
        if name not in samples:
            raise NotFound(f'There is no sample "{name}". The samples are: {listing(sorted(samples))}.')
        content = samples[name].read_bytes()
        copies, version = Copies(self.root / SAMPLES_FOLDER), hashlib.sha256(content).hexdigest()
        with _writing_in(copies.folder):
            if not copies.find(name, version):
                with copies.write(name, version) as copy:
                    copy.write(content)
        await self.answer_with(copies.find(name, version))


class ParametersHandler(DequeHandler):
    @authenticated
    @authorized
    async def post(self) -> None:
        from jupyter_deque.formats.notebook_code import parameters_of  # pydantic would slow Jupyter's start

        path = self.root / str(self.json_object().get("file"))
        try:
            parameters = await asyncio.to_thread(lambda: parameters_of(json.loads(notebook_text(str(path)))))
        except (DequeError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            parameters = {}  # its name may be half typed, and submitting it says what is wrong
        await self.answer(parameters)


async def _read(path: str) -> Any:
    async with upstream.ask("GET", path) as answer:
        await upstream.raise_refusal(answer)
        return await answer.json()


@contextlib.contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise not_utf8(error.object) from None
    except OSError as error:
        raise Conflict(f"Cannot write in {folder}: {error.strerror}. Mend that and try again.") from None
