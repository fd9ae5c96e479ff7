"""usage: apps.voila_app NOTEBOOK.json. Serves a notebook as it was submitted, with a kernel for each visitor."""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
from typing import Any

from .private_socket import PrivateSocket
from .script import fail, require

KERNEL = "deque-app"
CULL_AFTER_S = 300
"""For the kernel of a visitor whose browser has gone without a word."""
_IMAGE = r"\.(?:png|jpg|jpeg|gif|svg)"


def _look_for_pages_in(*more: str) -> None:
    """Jupyter looks under its own Python's prefix alone, and an environment may add to another."""
    prefixes = [re.sub(r"/lib/python[^/]*/site-packages/?$", "", path) for path in sys.path]
    found = [folder for prefix in [*prefixes, *more] if os.path.isdir(folder := f"{prefix}/share/jupyter")]
    given = os.environ.get("JUPYTER_PATH")
    os.environ["JUPYTER_PATH"] = ":".join(dict.fromkeys(filter(None, [os.environ["DEQUE_SOCKETS"], given, *found])))


def _install_kernel(kernel: dict[str, Any]) -> str:
    """Returns its name."""
    if "argv" not in kernel:  # one of the image's or the environment's own
        known = importlib.import_module("jupyter_client.kernelspec").find_kernel_specs()
        if kernel["name"] not in known:
            fail(f'There is no kernel "{kernel["name"]}" where the job runs. There are: {", ".join(known)}.')
        return str(kernel["name"])
    if "ipykernel_start" in kernel["argv"]:
        require("ipykernel")
    os.makedirs(folder := f"{os.environ['DEQUE_SOCKETS']}/kernels/{KERNEL}")
    with open(f"{folder}/kernel.json", "w", encoding="utf-8") as file:
        json.dump(kernel, file)
    return KERNEL


def _images_in(notebook: dict[str, Any]) -> list[str]:
    """As patterns. Voila would serve every image below the notebook's folder, which may be a whole home."""
    text = "\n".join("".join(cell["source"]) for cell in notebook["cells"])
    named = {os.path.normpath(name) for name in re.findall(rf"[\w./-]+{_IMAGE}\b", text)}
    return [*map(re.escape, sorted(named)), rf"(?:assets|static)/(?!.*\.\./).*{_IMAGE}"]


def main() -> None:
    require("voila")
    with open(sys.argv[1], encoding="utf-8") as file:
        work = json.load(file)
    _look_for_pages_in(*(os.path.dirname(os.path.dirname(python)) for python in work["kernel"].get("argv", [])[:1]))
    notebook = work["notebook"]
    notebook["metadata"].setdefault("kernelspec", {})["name"] = _install_kernel(work["kernel"])
    PrivateSocket().take_over_tornado()
    voila, nbformat = importlib.import_module("voila.app"), importlib.import_module("nbformat")

    class AsSubmitted(voila.Voila):  # type: ignore[misc, name-defined]
        def init_settings(self) -> Any:
            settings = super().init_settings()
            self.contents_manager.get = lambda *_, **__: {"type": "notebook", "content": nbformat.from_dict(notebook)}
            return settings

    app = AsSubmitted.instance()
    # A voila.json beside the notebook may change these.
    app.config.VoilaConfiguration.file_allowlist = _images_in(notebook)
    app.config.MappingKernelManager.update(cull_idle_timeout=CULL_AFTER_S, cull_interval=60)
    app.config.VoilaConfiguration.extension_denylist = ["jupyter-deque"]  # the panel has no place in an app
    app.log_level = "WARN"  # its address would be wrong
    # A socket's path must be short, which TMPDIR may not be.
    ours = ["--no-browser", "--KernelManager.transport=ipc", "--Voila.connection_dir_root=/tmp", "--base_url=/"]
    app.initialize([*ours, f"--Voila.root_dir={os.getcwd()}"])
    app.notebook_path = os.path.join(os.getcwd(), work["name"])
    app.start()
