"""Reads a file that a user has named, within limits. This is on the path of every `deque submit`."""

import json
import os
import stat

from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.text import decode, suggest

MAX_FILE_BYTES = 16 * 2**20
MAX_NOTEBOOK_BYTES = 512 * 2**20  # with its outputs, which are not sent


def read_text(path: str) -> str:
    return decode(read_file(path), path)


def fingerprint(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "gone"
    return f"{status.st_size}:{status.st_mtime_ns}"


def read_file(path: str, most_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise Invalid(f"{path} is a folder. Name a file in it.")
        with open(path, "rb") as file:
            data = b"" if status.st_size > most_bytes else file.read(most_bytes + 1)
    except FileNotFoundError:
        folder, name = os.path.split(path)
        hint = suggest(name, os.listdir(folder) if os.access(folder, os.R_OK) else [])
        raise Invalid(f"There is no file {path}.{hint or ' Check its name and folder.'}") from None
    except (OSError, ValueError) as error:
        raise Invalid(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if max(status.st_size, len(data)) > most_bytes:
        raise TooLarge(f"{path} is larger than {most_bytes // 2**20} MiB. Move its data to another file.")
    return data


def notebook_text(path: str) -> str:
    text = decode(read_file(path, MAX_NOTEBOOK_BYTES), path)
    try:
        notebook = json.loads(text)
        notebook["metadata"].pop("widgets", None)
        for cell in notebook["cells"]:
            if "outputs" in cell:
                cell["outputs"] = []
        text = json.dumps(notebook)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass  # the controller says what is wrong with it
    if len(text) > MAX_FILE_BYTES:
        raise TooLarge(
            f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB without its outputs. "
            "Move its attachments and data to files of their own."
        )
    return text
