"""`deque doctor`: checks the installation, and says how to mend it."""

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from jupyter_deque.cli.output import print_json
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import ANSWER_TIMEOUT_S, Connection
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import count, listing, printable
from jupyter_deque.model.units import rough_size
from jupyter_deque.model.version import __version__
from jupyter_deque.submit.gather import find_kernels
from jupyter_deque.submit.shell import Shell

LOW_DISK_BYTES = 2**30
REINSTALL = "Install jupyter-deque again with pip, in the environment that runs JupyterLab."


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "warning", "error"]
    message: str


def _controller() -> Iterator[Finding]:
    try:
        connection = Connection()
        status, gpus = connection.request("GET", "status"), connection.request("GET", "gpus")
    except DequeError as error:
        yield Finding("controller", "error", error.message)
        return
    yield Finding("controller", "ok", f"It answers at {connection.url or status['url']}.")
    if status["version"] != __version__:
        message = f"It is version {status['version']}, and this command {__version__}. Restart it: deque stop"
        yield Finding("controller", "warning", message)
    yield from (Finding("controller", "warning", warning) for warning in status["warnings"])
    if os.path.isdir(status["home"]):
        free = shutil.disk_usage(status["home"]).free
        mend = " Free some, perhaps with `deque delete`." if free < LOW_DISK_BYTES else ""
        yield Finding("disk", "warning" if mend else "ok", f"{rough_size(free)} is free in {status['home']}.{mend}")
    if real := [gpu for gpu in gpus if not gpu["pretend"]]:
        yield Finding("GPUs", "ok", f"{count(len(real), 'GPU')} detected.")
    if pretend := len(gpus) - len(real):
        yield Finding("GPUs", "warning", f"{count(pretend, 'pretend GPU')}: jobs queue for them, but get no device.")
    if not gpus:
        message = (
            "None detected, so only CPU jobs run. If nvidia-smi shows some, restart the controller: deque stop. "
            "To rehearse without any: deque serve --gpu-ids 0,1"
        )
        yield Finding("GPUs", "warning", message)
    for gpu in gpus:
        if gpu["state"] == "lost":
            yield Finding("GPUs", "error", f"{gpu['id']} on {gpu['node']} does not answer. Check it with nvidia-smi.")


def _of_node(name: str, findings: list[Finding], *, in_full: bool) -> Iterator[Finding]:
    """What is well is one line, but for what the reader came to see."""
    spelled_out = {"enforced", *(("host", "GPU self-test") if in_full else ())}
    spelled_out |= {finding.check for finding in findings if finding.level != "ok"}
    if sound := dict.fromkeys(finding.check for finding in findings if finding.check not in spelled_out):
        yield Finding(name, "ok", f"{', '.join(sound)}.")
    yield from (Finding(name, f.level, f"{f.check}: {f.message}") for f in findings if f.check in spelled_out)


def _nodes(*, gpu: bool) -> Iterator[Finding]:
    with suppress(DequeError):  # the controller's own check has said why
        patience_s = None if gpu else ANSWER_TIMEOUT_S
        for node in Connection().open("POST", f"doctor?gpu={int(gpu)}", timeout_s=patience_s).json():
            findings = [Finding(**finding) for finding in node["findings"]]
            yield from _of_node(f"node {node['node']}", findings, in_full=gpu)
        for pool in Connection().request("GET", "pools"):
            if pool["kubernetes"] or pool["slurm"] or pool["add_command"]:
                message = pool["trouble"] or f"It is {pool['status']}."
                yield Finding(f"pool {pool['name']}", "error" if pool["trouble"] else "ok", message)


def _jupyter() -> Iterator[Finding]:
    from jupyter_core.paths import jupyter_config_path, jupyter_path
    from jupyter_server.extension.config import ExtensionConfigManager

    if ExtensionConfigManager(read_config_path=jupyter_config_path()).get_jpserver_extensions().get("jupyter_deque"):
        yield Finding("server extension", "ok", "It is enabled.")
    else:
        mend = "jupyter server extension enable --sys-prefix jupyter_deque"
        yield Finding("server extension", "error", f"It is not enabled. Run this, then restart JupyterLab: {mend}")
    if any(os.path.exists(f"{folder}/package.json") for folder in jupyter_path("labextensions", "jupyter-deque")):
        yield Finding("panel", "ok", "It is installed.")
    else:
        yield Finding("panel", "error", f"JupyterLab does not have it. {REINSTALL}")
    if kernels := find_kernels(Shell("/")):
        yield Finding("kernels", "ok", f"Notebooks can use: {listing(sorted(kernels))}.")
    else:
        yield Finding("kernels", "error", "There is none to run notebooks with. Run: pip install ipykernel")


def doctor_command(parser: Parser) -> Run:
    parser.add_argument("--gpu", action="store_true", help="test each free GPU; a user gets each node's last report")
    parser.add_json()
    parser.examples("deque doctor", "deque doctor --gpu")

    def run(args: argparse.Namespace) -> int:
        findings = [*_controller(), *_nodes(gpu=args.gpu), *_jupyter()]
        sound = all(finding.level != "error" for finding in findings)
        if args.json:
            print_json({"ok": sound, "checks": [finding._asdict() for finding in findings]})
        else:
            for finding in findings:
                print(printable(f"{finding.level:<8} {finding.check}: {finding.message}"))
        return int(not sound)

    return run
