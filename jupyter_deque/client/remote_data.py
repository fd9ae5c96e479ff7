"""Reads what is at an fsspec URL as a tree. An object that its store says is unchanged is not downloaded again."""

import hashlib
import os
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, Self

import fsspec

from jupyter_deque.content.disk import open_plain, replacing
from jupyter_deque.content.listing import shown
from jupyter_deque.content.streams import CHUNK_BYTES, read_rows, send_rows
from jupyter_deque.content.tree import Entry, Tree, parents, with_parents
from jupyter_deque.model.errors import DequeError, refuse
from jupyter_deque.payload.fingerprints import MAX_LISTED_FILES

AT_ONCE = 8
_WEB = ("http://", "https://")
_SIGNS_OF_CHANGE = ("ETag", "etag", "md5Hash", "generation")
"""Times are not among them, since a server may count those in whole seconds."""


def without_credentials(text: str) -> str:
    """URLs without their logins, and without their queries, where a signature goes."""
    return re.sub(r"(://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?", r"\1\2", text)


class Remote:
    """Within its `with`, whatever a store's library raises becomes a refusal."""

    def __init__(self, url: str, notes: str) -> None:
        self._url, self._notes, self.shown = url, notes, without_credentials(url)
        self._known: dict[str, tuple[str, int, str]] = {}
        with suppress(OSError, ValueError, TypeError), open_plain(notes) as stream:
            self._known = {name: (sign, size, digest) for name, sign, size, digest in read_rows(stream)}
        self._copies: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._spool = tempfile.mkdtemp(prefix="deque-data-")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        shutil.rmtree(self._spool, ignore_errors=True)
        if not isinstance(error, Exception) or isinstance(error, DequeError):
            return
        cause = shown(without_credentials(str(error.__cause__ or error) or type(error).__name__)).rstrip(".")
        mend = "Check the URL, and your credentials for it."
        if isinstance(missing := error.__cause__ or error, FileNotFoundError) and not missing.errno:
            cause, mend = f"{cause} was not found", "Check the URL."  # its text is only the path
        elif isinstance(error, ImportError):
            cause = shown(str(error)).rstrip(".")
            mend = "Run: pip install 'jupyter-deque[s3]'" if self._url.startswith("s3") else ""
        raise refuse("source", f"Cannot read {self.shown}: {cause}. {mend}".rstrip()) from None

    def _list(self) -> dict[str, dict[str, Any]]:
        # A notebook's process lives long, and fsspec would answer from its last listing.
        self._files, top = fsspec.core.url_to_fs(self._url, skip_instance_cache=True)
        if (about := self._files.info(top) if top else {"type": "directory"})["type"] == "file":
            return {without_credentials(top).rpartition("/")[2] or "data": about | {"name": top}}
        prefix, found = f"{top.rstrip('/')}/" if top else "", self._files.find(top, detail=True)
        # A name that ends in a slash is how a bucket shows an empty folder.
        return {path.removeprefix(prefix): about | {"name": path} for path, about in found.items() if path[-1] != "/"}

    def tree(self) -> Tree:
        if not (objects := self._list()):
            raise refuse("source", f"There are no files at {self.shown}. Check the URL.")
        if len(objects) > MAX_LISTED_FILES:
            raise refuse("source", f"At most {MAX_LISTED_FILES} files are copied. Pack them, or name a part.")
        for name in objects:
            if {"", ".", ".."} & set(name.split("/")) or any(parent in objects for parent in parents(name)):
                raise refuse("source", f"{shown(name)} can't be a file's name in a folder. Rename it at {self.shown}.")
        # What is read for its digest is kept for the upload, if that takes no more than half of what is free.
        keeps = sum(about["size"] or 0 for about in objects.values()) < shutil.disk_usage(self._spool).free // 2
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            entries = list(pool.map(lambda name: self._entry(name, objects[name], keeps), objects))
        finally:
            pool.shutdown(cancel_futures=True)
            with suppress(OSError), replacing(self._notes) as stream:
                send_rows(stream, ([name, *known] for name, known in self._known.items() if name in objects))
        return with_parents(dict(zip(objects, entries, strict=True)), {})

    def _entry(self, name: str, about: dict[str, Any], keeps: bool) -> Entry:
        path, sign = about["name"], " ".join(str(about[key]) for key in _SIGNS_OF_CHANGE if about.get(key))
        if not sign or self._known.get(name, ())[:2] != (sign, about["size"]):
            digest, size = hashlib.sha256(), 0
            copy = f"{self._spool}/{os.urandom(8).hex()}" if keeps else os.devnull
            with self._stream(path) as source, open(copy, "wb") as file:
                while data := source.read(8 * CHUNK_BYTES):
                    digest.update(data)
                    size += file.write(data)
            self._known[name] = sign, size, digest.hexdigest()
            self._copies |= {path: copy} if keeps else {}
        _, size, known = self._known[name]
        return Entry("file", size=size, digest=known, place=path)

    def _stream(self, path: str) -> Any:
        """Many a web server sends only whole files."""
        return self._files.open(path, "rb", **({"block_size": 0} if path.startswith(_WEB) else {}))

    def open(self, path: str) -> IO[bytes]:
        if path in self._copies:
            return open_plain(self._copies[path])
        file: IO[bytes] = self._whole(path) if path.startswith(_WEB) else self._stream(path)
        return file

    def _whole(self, path: str) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
        with self._stream(path) as source:
            shutil.copyfileobj(source, file, CHUNK_BYTES)
        return file
