"""usage: unpack.py ARCHIVE FOLDER. Unpacks a snapshot: nothing outside FOLDER, and no more than the archive's size."""

from __future__ import annotations

import io
import os
import shutil
import sys
import tarfile
from collections.abc import Iterator

MAX_SNAPSHOT_FILES = 100_000
MAX_READ_BYTES = 2**20  # files are read through this too, so it is well above any Python's own buffers
MAX_GLOBAL_FIELDS = 16  # each is copied to every member


class _Archive(io.BufferedReader):
    def read(self, size: int | None = -1) -> bytes:
        """tarfile reads a long header whole, at whatever size it claims."""
        if size is None or not 0 <= size <= MAX_READ_BYTES:
            raise ValueError(f"it has a header of more than {MAX_READ_BYTES} bytes")
        return super().read(size)


def unpack(archive: str, folder: str) -> None:
    """Raises ValueError for an unsound archive, or OSError."""
    root = os.path.realpath(folder)
    for entry in os.scandir(root):  # what an earlier try left
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry.path)
        else:
            os.unlink(entry.path)
    try:
        with _Archive(io.FileIO(archive)) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            for member in _links_last(tar, root, os.path.getsize(archive)):
                _write(tar, member, root)
    except (tarfile.TarError, OverflowError, IndexError, RecursionError) as error:
        raise ValueError(f"it is not a sound, uncompressed tar archive ({error})") from None


def _links_last(tar: tarfile.TarFile, root: str, bytes_left: int) -> Iterator[tarfile.TarInfo]:
    """So that nothing is written through one."""
    links, files = [], 0
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]
        member.pax_headers = {}
        has_parent = os.path.isdir(os.path.dirname(os.path.join(root, member.name)))
        files += 1 if has_parent else 1 + member.name.count("/")
        if member.isreg():
            bytes_left -= abs(member.size)
        if files > MAX_SNAPSHOT_FILES:
            raise ValueError(f"it has more than {MAX_SNAPSHOT_FILES} files")
        if bytes_left < 0 or len(tar.pax_headers) > MAX_GLOBAL_FIELDS:
            raise ValueError("it claims to hold more than its own size")
        if member.issym():
            links.append(member)
        else:
            yield member
    yield from links


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, root: str) -> None:
    path = os.path.normpath(os.path.join(root, member.name))
    if not path.startswith(root + os.sep) or os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
        raise ValueError(f"{member.name!r} leads outside its folder")
    os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
    if member.issym():
        os.symlink(member.linkname, path)
    elif member.isreg() and not member.issparse() and (content := tar.extractfile(member)):
        with open(path, "xb") as file:
            shutil.copyfileobj(content, file)
        os.chmod(path, member.mode & 0o755 | 0o600)
        os.utime(path, (member.mtime, member.mtime))
    elif not member.isdir():
        raise ValueError(f"{member.name!r} is not a plain file, a folder or a link")


if __name__ == "__main__":
    try:
        unpack(*sys.argv[1:])
    except (OSError, ValueError) as error:
        sys.exit(f"Could not unpack the snapshot: {str(error)[:500]}.")
