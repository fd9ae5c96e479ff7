"""Where a job from Jupyter counts as typed: in its file's folder, with a kernel's Python."""

import os
import re
import shutil
import string
import sys

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import listing
from jupyter_deque.submit.shell import Shell

# Jupyter starts a kernel that names one of these with the server's own Python.
_SERVERS_PYTHON = ("python", "python{}".format(*sys.version_info), "python{}.{}".format(*sys.version_info))


def kernel_shell(folder: str, kernels: KernelSpecManager, name: str, *, chosen: bool) -> Shell:
    """A shell with the Python and variables of a kernel. Unless `chosen`, the kernel may be missing."""
    known = sorted(kernels.find_kernel_specs())
    kernel = kernels.get_kernel_spec(name) if name.lower() in known else None
    python = _python_of(kernel) if kernel else None
    if kernel and python:
        own = {key: string.Template(value).safe_substitute(os.environ) for key, value in kernel.env.items()}
        return Shell(folder, python, os.environ | own)
    if not chosen:
        return Shell(folder, sys.executable)
    problem = f'The kernel "{name}" has no Python to run a script.' if kernel else f'There is no kernel "{name}".'
    message = f"{problem} The kernels are: {listing(known)}."
    raise Invalid(message, fields={"kernel": message})


def _python_of(kernel: KernelSpec) -> str | None:
    # The last one, since a wrapper that activates an environment may itself be run by a Python.
    pythons = [word for word in kernel.argv if re.fullmatch(r"(python|pypy)[\d.]*t?", os.path.basename(word))]
    if not pythons or kernel.language.lower() != "python":
        return None
    return sys.executable if pythons[-1] in _SERVERS_PYTHON else shutil.which(pythons[-1])
