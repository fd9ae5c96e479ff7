"""Backups, for the CLI and the Python API alike."""

import os
import tarfile
from pathlib import Path

from jupyter_deque.client.connection import Broken, Connection, query
from jupyter_deque.formats.paths import absolute
from jupyter_deque.model.errors import Invalid


def backup(connection: Connection, file: str, *, outputs: bool = True) -> tuple[int, list[str]]:
    """Its size, and warnings. The file appears only once it is whole, and only its owner can read it."""
    draft = Path(f"{absolute(file)}.{os.getpid()}.part")
    response = connection.open("GET", f"backup{query(outputs=int(outputs))}", timeout_s=3600, start=False)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
            copy.writelines(response.chunks())
            copy.flush()
            os.fsync(copy.fileno())
        with tarfile.open(draft, "r:") as tar:
            if tar.getnames()[-1:] != ["end-of-backup"]:
                raise tarfile.TarError
            missing = tar.getmembers()[-1].pax_headers.get("comment")
        warnings = [f"These could not be read, so the backup lacks them: {missing}."] if missing else []
        return draft.replace(file).stat().st_size, warnings
    except tarfile.TarError:
        raise Broken("The backup was cut short, so it was not kept. See the controller's log.") from None
    except OSError as error:
        raise Invalid(f"Cannot write {file}: {error.strerror}. Choose another file.") from None
    finally:
        response.close()
        draft.unlink(missing_ok=True)
