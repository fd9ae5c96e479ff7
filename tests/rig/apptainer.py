"""conda-forge's Apptainer, where any account can run it."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from tests.support import need


@contextlib.contextmanager
def apptainer():
    """Yields the program's path."""
    with tempfile.TemporaryDirectory(prefix="deque-apptainer-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        install = [need("micromamba"), "create", "-yq", "-p", f"{folder}/env", "--override-channels", "-c"]
        done = subprocess.run([*install, "conda-forge", "apptainer"], capture_output=True, text=True)
        assert done.returncode == 0, done
        yield Path(folder, "env/bin/apptainer")
