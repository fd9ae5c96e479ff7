"""A jar is too large to send as a job's file, and is no text. Its manifest stands for it."""

import zipfile
import zlib

from jupyter_deque.formats.files import read_file
from jupyter_deque.model.errors import Invalid

MAX_MANIFEST_BYTES = 2**16


def manifest_of(path: str) -> str:
    try:
        with zipfile.ZipFile(path) as jar, jar.open("META-INF/MANIFEST.MF") as manifest:
            return manifest.read(MAX_MANIFEST_BYTES).decode(errors="replace").replace("\0", "")
    except KeyError:
        return ""
    except OSError as error:
        read_file(path, 0)  # which words the usual causes better
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise Invalid(f"{path} is not a jar. Build it again.") from None
