"""Backups, for the CLI and the Python API alike."""

import os
import tarfile
from pathlib import Path
from typing import NamedTuple

from jupyter_deque.client.connection import Broken, Connection, query
from jupyter_deque.formats.paths import absolute
from jupyter_deque.model.errors import Invalid


class Backup(NamedTuple):
    size_bytes: int
    key_file: str
    """The name of the key to its variables and secrets, whether or not it holds that."""
    warnings: list[str]


def backup(connection: Connection, file: str, *, outputs: bool = True, key: bool = True) -> Backup:
    """The file appears only once it is whole, and only its owner can read it."""
    draft = Path(f"{absolute(file)}.{os.getpid()}.part")
    response = connection.open("GET", f"backup{query(outputs=int(outputs), key=int(key))}", timeout_s=3600, start=False)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
            copy.writelines(response.chunks())
            copy.flush()
            os.fsync(copy.fileno())
        with tarfile.open(draft, "r:") as tar:
            if tar.getnames()[-1:] != ["end-of-backup"]:
                raise tarfile.TarError
            missing = (end := tar.getmembers()[-1]).pax_headers.get("comment")
            key_file = (note := tar.extractfile(end)) and note.read().decode().partition(" ")[0]
        warnings = [f"These could not be read, so the backup lacks them: {missing}."] if missing else []
        return Backup(draft.replace(file).stat().st_size, str(key_file), warnings)
    except tarfile.TarError:
        raise Broken("The backup was cut short, so it was not kept. See the controller's log.") from None
    except OSError as error:
        raise Invalid(f"Cannot write {file}: {error.strerror}. Choose another file.") from None
    finally:
        response.close()
        draft.unlink(missing_ok=True)
