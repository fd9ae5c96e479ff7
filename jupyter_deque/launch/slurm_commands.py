"""What a Slurm batch job gets so that Slurm's commands work in it: their launchers, and a token of its own."""

import os
from shlex import quote

from jupyter_deque.formats.slurm_launchers import launchers
from jupyter_deque.launch.context import LaunchContext, runs_in_copy
from jupyter_deque.launch.modules import module_inputs, module_lines
from jupyter_deque.model.credentials import JOB_TOKEN_FILE
from jupyter_deque.protocol.tasks import PROGRAM_IN_CONTAINER, Bind


def has_commands(context: LaunchContext) -> bool:
    return context.job.spec.slurm is not None


def command_inputs(context: LaunchContext) -> dict[str, str]:
    """The token is a file, so that a job which prints its variables doesn't print it."""
    if not has_commands(context):
        return {}
    layout, file = context.layout, context.origin.file
    if context.is_contained:
        shell = "/usr/bin/env bash" if file and "bash" in file.text.partition("\n")[0] else "/bin/sh"
        scripts = launchers(shell, '"${DEQUE_IMAGE_PYTHON:-python3}"', f"{PROGRAM_IN_CONTAINER}/jupyter_deque")
    else:
        scripts = launchers(layout.shell, quote(layout.python), os.path.dirname(layout.payload))
    programs = {f"bin/{name}": text for name, text in scripts.items()}
    script = {"batch-script": file.text} if file else {}
    return programs | script | module_inputs(context) | {"token": context.job.token}


def command_lines(context: LaunchContext) -> list[str]:
    """For the end of the start script, so that they come before a real Slurm's."""
    if not has_commands(context):
        return []
    folder = quote(context.layout.input)
    lines = [*module_lines(context), f'export PATH={folder}/bin:"$PATH" {JOB_TOKEN_FILE}={folder}/token']
    if runs_in_copy(context.origin, context.binding):
        lines.append("export DEQUE_IN_COPY=1")
    # The script may go on to activate an older Python.
    return [*lines, 'export DEQUE_IMAGE_PYTHON="$(command -v python3)"'] if context.is_contained else lines


def command_binds(context: LaunchContext) -> list[Bind]:
    """What a container needs of Deque for them. A pod is sent the same."""
    if not has_commands(context):
        return []
    layout = context.layout
    folders = (os.path.dirname(layout.payload), f"{os.path.dirname(layout.cloudpickle)}/pathspec")
    return [
        Bind(source=folder, target=f"{PROGRAM_IN_CONTAINER}/{os.path.basename(folder)}", read_only=True, optional=True)
        for folder in folders
    ]
