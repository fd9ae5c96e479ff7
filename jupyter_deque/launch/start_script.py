"""The shell lines between a task's start and its command: variables, environments, and the job's own set-up."""

import os
import re
from shlex import quote

from jupyter_deque.formats.environments import conda_variables
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.recording import asking_lines, input_lines, record_variables
from jupyter_deque.launch.site import site_lines
from jupyter_deque.launch.slurm_commands import command_lines
from jupyter_deque.model.job import JobRecord
from jupyter_deque.payload.masking import SECRETS_SCRIPT

_REPORT_FAILURE = r"""echo "{\"failure\": \"The setup script ended with code $?, so the command did not run.\"}" """


def start_script(context: LaunchContext, variables: dict[str, str], payload: str, *, with_setup: bool = True) -> str:
    """Empty where the command can run bare."""
    choice = context.job.choice
    own_variables = _parking(context.job) | record_variables(context)
    lines = [f"export {name}={quote(value)}" for name, value in (variables | own_variables).items()]
    if context.secrets and choice.spec.environment.image and not context.binding.can.task_is_container:
        lines.append(f". {quote(context.layout.sockets)}/{SECRETS_SCRIPT}")
    for index, (kind, prefix) in enumerate(context.prefixes):
        lines.append(f'export PATH={quote(prefix)}/bin:"$PATH"')
        if kind == "conda":
            lines += _activate_conda(prefix)
        else:
            lines.append(f"export VIRTUAL_ENV={quote(prefix)}")
        # In a kernel `uv add` must work, and `uv sync` in a copy must not reach the user's environment.
        if kind == "project" or (kind == "venv" and choice.spec.runs_a_program and not context.origin.packed):
            lines += _keep_uv_in(prefix)
        if kind == "project":
            lines += _import_project_from_copy(context, prefix)
        if kind == "requirements" and (index or context.is_contained or choice.recipes[0].base_python):
            # Programs of the Python beneath, such as torchrun, must see the additions too.
            lines.append(f'export PYTHONPATH={quote(prefix)}/packages"${{PYTHONPATH:+:$PYTHONPATH}}"')
    if (
        context.prefixes
        and not choice.spec.environment.name
        and (choice.spec.kind == "kernel" or choice.spec.is_notebook)
    ):
        lines.append("export DEQUE_LENDS_ITSELF=1")  # `report` and the magics work, as they do without the project
    if choice.spec.kind == "kernel" and context.origin.packed and context.origin.packed.fallback:
        lines.append("export DEQUE_TAKES_EDITS=1")
    if context.tool_prefix:
        lines.append(f"export DEQUE_TOOLS={quote(context.tool_prefix)}")
    own = choice.spec.environment.variables | context.pool.variables | context.secrets
    for recipe in choice.recipes:
        given = conda_variables(recipe.text) if recipe.kind == "conda" else {}
        lines += [f"export {name}={quote(value)}" for name, value in given.items() if name not in own]
    lines += input_lines(context, payload) if with_setup else []
    if with_setup and (setup := choice.spec.environment.setup):
        if re.fullmatch(r"[\w./-]+\.sh", setup := setup.strip()):  # a file's name stands for its lines
            setup = f". {os.path.join('.', setup)}"
        on_exit = quote(f'{_REPORT_FAILURE} >>"$DEQUE_REPORTS"')
        # In a function, so that it can't change the command's arguments.
        lines += [f"trap {on_exit} EXIT", f"deque_setup() {{ eval {quote(setup)}; }}", "set -e", "deque_setup"]
        lines.append("trap - EXIT")
    lines += command_lines(context)
    lines += site_lines(context, payload) + (asking_lines(context, payload) if with_setup else [])
    return "\n".join([*lines, 'exec "$@"', ""]) if lines else ""


def _parking(job: JobRecord) -> dict[str, str]:
    """Where in its output a kernel or a cell saves its variables, and where a kernel's last job did."""
    own = {"DEQUE_VARIABLES_FOLDER": job.variables_folder} if job.variables_folder else {}
    if job.spec.park_limit and job.spec.kind == "kernel":
        own["DEQUE_PARK_LIMIT"] = str(job.spec.park_limit)
    if job.resumes and job.spec.kind == "kernel":
        return own | {"DEQUE_PARKED_JOB": str(job.resumes.job), "DEQUE_PARKED_FOLDER": job.resumes.variables_folder}
    return own


def _keep_uv_in(prefix: str) -> list[str]:
    """`uv run` would otherwise take the project's .venv, and change it."""
    return [f"export UV_PROJECT_ENVIRONMENT={quote(prefix)} UV_NO_SYNC=1"]


def _import_project_from_copy(context: LaunchContext, prefix: str) -> list[str]:
    """One build serves every copy, so its editable installs lead elsewhere."""
    if not context.origin.packed or not context.project or not (folder := context.path(context.project.folder)):
        return []
    add = f'export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{quote(folder)}"/$deque_path"'
    return [f"while IFS= read -r deque_path; do {add}; done <{quote(prefix)}/import-paths"]


def _activate_conda(prefix: str) -> list[str]:
    return [
        f"export CONDA_PREFIX={quote(prefix)} CONDA_DEFAULT_ENV={quote(prefix)}",
        "unset VIRTUAL_ENV",
        "deque_activate() {",
        '  for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -f "$hook" ] || . "$hook"; done',
        "}",
        "deque_activate",
    ]
