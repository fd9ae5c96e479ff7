"""The controller's own version as one zip, which installs an agent on a host that has nothing but Python."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from jupyter_deque.formats.shipped import shipped_folder
from jupyter_deque.model.version import __version__

_NOT_FOR_NODES = ("asyncssh", "cryptography", "kubernetes", "prometheus-client", "tensorboard")


def _files(folder: Path, prefix: str) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not {"__pycache__", "labextension"} & set(path.relative_to(folder).parts):
            yield f"{prefix}/{path.relative_to(folder)}", path.read_bytes()


def _zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return archive.getvalue()


def _wheel() -> bytes:
    needs = [
        line
        for line in importlib.metadata.requires("jupyter-deque") or ()
        if "extra ==" not in line and re.split(r"[^\w-]", line)[0] not in _NOT_FOR_NODES
    ]
    about = f"jupyter_deque-{__version__}.dist-info"
    head = f"Metadata-Version: 2.1\nName: jupyter-deque\nVersion: {__version__}\nRequires-Python: >=3.11\n"
    texts = {
        "METADATA": head + "".join(f"Requires-Dist: {line}\n" for line in needs),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: deque\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\ndeque = jupyter_deque.cli.main:script\n",
    }
    files = dict(_files(Path(__file__).resolve().parents[2], "jupyter_deque"))
    files |= dict(_files(shipped_folder(), "jupyter_deque/templates"))
    files |= {f"{about}/{name}": text.encode() for name, text in texts.items()}
    record = "".join(
        f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for name, data in files.items()
    )
    return _zipped(files | {f"{about}/RECORD": f"{record}{about}/RECORD,,\n".encode()})


def installer() -> bytes:
    """With pip, which Debian's Python lacks."""
    pip = importlib.util.find_spec("pip")
    assert pip
    assert pip.origin
    files = dict(_files(Path(pip.origin).parent, "pip"))
    return _zipped(files | {f"jupyter_deque-{__version__}-py3-none-any.whl": _wheel()})
