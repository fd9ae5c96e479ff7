"""conda-forge's code-server, installed once for each machine."""

import os
import subprocess
from pathlib import Path

from tests.support import need


def code_server():
    """The folder of its program."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jupyter-deque-rig" / "code-server"
    if not (prefix / "is-whole").exists():
        install = [need("micromamba"), "create", "-yq", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        done = subprocess.run([*install, "code-server"], capture_output=True, text=True)
        assert done.returncode == 0, done
        (prefix / "is-whole").touch()
    return prefix / "bin"
