"""Keeps a kernel named deque-TEMPLATE in the user's Jupyter folder for each template, where every client looks."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from jupyter_core.paths import jupyter_data_dir

from jupyter_deque.model.text import KERNEL_PREFIX, kernel_of, names_r

_MODULE = "jupyter_deque.jupyter.kernel"


def sync_kernel_specs(templates: Mapping[str, Mapping[str, object]]) -> list[str]:
    """From templates' specs. Returns their names. It writes only what differs, and removes only what it wrote."""
    folder = Path(jupyter_data_dir(), "kernels")
    wanted = {kernel_of(name): _spec(name, is_r=names_r(spec.get("kernel"))) for name, spec in templates.items()}
    found = {
        file.parent.name: file.read_text(errors="replace") for file in folder.glob(f"{KERNEL_PREFIX}*/kernel.json")
    }
    for name, text in found.items():
        if name not in wanted and _MODULE in text:
            shutil.rmtree(folder / name, ignore_errors=True)
    for name, text in wanted.items():
        if found.get(name) != text and _MODULE in found.get(name, _MODULE):
            (folder / name).mkdir(parents=True, exist_ok=True)
            draft = folder / name / f"{os.urandom(4).hex()}.tmp"  # the controller and each server may write at once
            draft.write_text(text)
            draft.replace(folder / name / "kernel.json")
    return list(wanted)


def _spec(template: str, *, is_r: bool) -> str:
    spec = {
        "argv": [sys.executable, "-P", "-m", _MODULE, template, "{connection_file}", *(["--r"] if is_r else [])],
        "display_name": template,
        "language": "R" if is_r else "python",
        "metadata": {"deque": {"template": template}, "supported_encryption": ["curve"]},
    }
    return json.dumps(spec, indent=1)
