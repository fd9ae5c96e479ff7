"""What pods are sent of Deque itself."""

import importlib.util
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parents[2]
_STANDARD_LIBRARY_ONLY = (
    "__init__.py",
    "content/*.py",
    "payload/*.*",
    "payload/apps/*.*",
    "payload/editor_extension/*.*",
    "payload/frameworks/*.*",
    "payload/private_ports/*.*",
    "payload/slurm/*.*",
    "payload/site/**/*.py",
    "node/keeper/*.py",
    "node/pod/*.py",
    *(f"node/{name}.py" for name in ("__init__", "accounts", "authorship", "data_cache", "file_server", "folders")),
    *(f"node/{name}.py" for name in ("input_copies", "job_files", "keepers", "lay_out", "left_out", "libc", "meter")),
    *(f"node/{name}.py" for name in ("outputs", "sockets", "unfinished")),
    # Slurm's commands, and what submits a job. A pod imports only those of them that need no library.
    *(f"{package}/*.py" for package in ("slurm", "client", "submit", "transport", "formats", "model")),
)


class Program(NamedTuple):
    code: Path
    pip: Path
    """For images that have none."""


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec
    return Path(str(spec.origin)).parent


def pack_program(folder: Path) -> Program:
    folder.mkdir(0o700, exist_ok=True)
    program = Program(folder / "program.zip", folder / "pip.tar")
    with zipfile.ZipFile(program.code, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in (file for pattern in _STANDARD_LIBRARY_ONLY for file in _PACKAGE.glob(pattern)):
            archive.write(file, file.relative_to(_PACKAGE.parent))
        for package in map(_folder_of, ("cloudpickle", "pathspec")):
            for file in package.rglob("*.py"):
                archive.write(file, file.relative_to(package.parent))
    with tarfile.open(program.pip, "w", dereference=True) as tar:
        for part in _folder_of("pip").iterdir():
            tar.add(part, part.name, filter=lambda member: None if "__pycache__" in member.name else member)
    return program
