"""The image for the self-test. It is made of this host's own Python, so nothing is pulled."""

import os
import re
import subprocess
import sys
import tarfile
import tempfile

from jupyter_deque.node.engine import Engine

PYTHON = [os.path.realpath(sys.executable), "-X", "utf8", "-I", "-S"]


def _output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


def make_image(engine: Engine, name: str, program: str) -> str:
    """Blocks. Returns the folders of its libraries. The driver's own is left for the engine to add."""
    files = {PYTHON[0], "/bin/sh", *filter(os.path.isfile, _output_of(*PYTHON, program).splitlines())}
    binaries = [file for file in files if not file.endswith(".py")]
    libraries = {os.path.normpath(path) for path in re.findall(r"(/\S+) \(0x", _output_of("ldd", *binaries))}
    with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
        with tarfile.open(archive.name, "w", dereference=True) as tar:
            for file in sorted(files | libraries):
                if "/libcuda.so" not in file:
                    tar.add(file)
        engine("import", archive.name, name)
    return ":".join(sorted({os.path.dirname(path) for path in libraries}))
