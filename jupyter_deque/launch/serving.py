"""What a replica's host is told: the app that it starts, and how to know that it is well."""

import json
import re

from jupyter_deque.launch.command import Command, Tools
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.model.units import format_duration

HUNG_AFTER_S = 60
_LIGHT_PATHS = {"streamlit": "/_stcore/health", "voila": "/_deque/health"}
"""Voila's own page would start a kernel."""


def as_replica(command: Command, context: LaunchContext, tools: Tools) -> Command:
    """`command` is what a batch job of this spec would run."""
    spec, file = context.job.spec, context.origin.file
    if not (serving := spec.service):
        return command
    app, argv = serving.app or "command", command.argv
    if app == "voila":
        argv = tools.start([tools.python], "apps.voila_app", argv[-1])
    elif app != "command":
        # The file that has the text, then the script's own path and its arguments.
        script = argv[2:] if command.inputs else [argv[1], *argv[1:]]
        argv = tools.start([tools.python], f"apps.{app}_app", *filter(None, [serving.function]), *script)
    own_words = len(spec.args) + (len(spec.command) if isinstance(spec.command, list) else 0)
    text = " ".join([str(spec.command), *spec.args, file.text if file else ""])
    told = {
        "app": app,
        "argv": argv,
        "fills_from": len(argv) if isinstance(spec.command, str) else len(argv) - own_words,
        "names_port": bool(re.search(r"\b(PORT|DEQUE_SOCKET)\b", text)),
        "is_python_file": (spec.file or "").lower().endswith(".py"),
        "has_own_network": context.binding.can.task_is_container,
        "ready_path": serving.ready_path or _LIGHT_PATHS.get(app, "/"),
        "needs_2xx": bool(serving.ready_path),
        "ready_timeout_s": serving.ready_timeout,
        "ready_timeout": format_duration(serving.ready_timeout),
        "hung_after_s": HUNG_AFTER_S,
    }
    host = tools.start(tools.runner, "service_host", f"{tools.input}/service.json")
    return Command(host, command.inputs | {"service.json": json.dumps(told)})
