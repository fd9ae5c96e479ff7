"""What a pod is sent of Deque must run with nothing else."""

import subprocess
import sys
import zipfile

from jupyter_deque.backends.kubernetes.program import pack_program


def test_it_imports_with_the_standard_library_alone(tmp_path):
    zipfile.ZipFile(pack_program(tmp_path).code).extractall(tmp_path / "program")
    modules = ", ".join(f"jupyter_deque.machine.{name}" for name in ("pod.host", "keeper.keeper", "lay_out"))
    code = f"import sys; sys.path.append(sys.argv[1]); import {modules}"
    result = subprocess.run([sys.executable, "-I", "-S", "-c", code, tmp_path / "program"], capture_output=True)
    assert result.stderr == b""
