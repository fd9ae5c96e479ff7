"""How a task gets its inputs and keeps its record. Only for an exact rerun does that hold up its start."""

import json
import re
from shlex import join, quote

from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.frozen_code import program
from jupyter_deque.launch.named_python import question_for
from jupyter_deque.model.provenance import Software, input_name
from jupyter_deque.payload.fingerprints import INPUT_COPIES
from jupyter_deque.protocol.tasks import Launch

_HIDES_OUR_SITE = re.compile(r"PYTHONPATH=(?!\S{0,500}\$\{?PYTHONPATH)|python[\d.]* +-\w*[IE]")
_NOTE = (
    "import sys; sys.argv[0] = 'asked.py'; sys.path = [*filter(None, sys.path), {site!r}]; "
    "__import__('deque_software').note()"
)


def input_copies(context: LaunchContext) -> str | None:
    """Their folder, on a node that doesn't see the originals."""
    return f"{context.layout.scratch}/{INPUT_COPIES}" if context.binding.lacks_inputs else None


def _expected(context: LaunchContext) -> Software | None:
    return context.origin.expected if context.job.given_at_submission.repeats else None


def with_record(launch: Launch, context: LaunchContext) -> Launch:
    job, files, steps = context.job, {}, []
    if copies := input_copies(context):
        steps = [[*program(context.layout, "input_copies"), context.store, str(context.origin.input_copies), copies]]
    elif job.spec.inputs:
        inputs = [one.model_dump() for one in job.given_at_submission.inputs if one.path in job.spec.inputs]
        files["inputs.json"] = json.dumps(inputs)
    if expected := _expected(context):
        files["software.json"] = expected.model_dump_json()
    return launch.but(inputs=launch.inputs | files, steps=steps + launch.steps) if files or steps else launch


def record_variables(context: LaunchContext) -> dict[str, str]:
    variables = {"DEQUE_SOFTWARE_EXPECTED": f"{context.layout.input}/software.json"} if _expected(context) else {}
    if context.job.spec.inputs:
        variables["DEQUE_INPUTS"] = input_copies(context) or f"{context.layout.sockets}/inputs"
    return variables


def _meanwhile(line: str) -> str:
    """It is no child of the command's, and has the grace of what a job leaves behind."""
    return f"(trap '' TERM; {line} </dev/null >/dev/null 2>&1 &)"


def input_lines(context: LaunchContext, payload: str) -> list[str]:
    """Links to the inputs, and a look at whether those have changed since the submission."""
    paths = context.job.spec.inputs
    if not paths or input_copies(context):
        return []
    lines = ['command -p mkdir -p "$DEQUE_INPUTS"']
    lines += [f'command -p ln -sfn {quote(path)} "$DEQUE_INPUTS"/{quote(input_name(path))}' for path in paths]
    python = "python3" if context.is_contained else context.layout.python
    look = join([python, "-I", "-S", f"{payload}/start.py", "fingerprints", f"{context.layout.input}/inputs.json"])
    if context.job.given_at_submission.repeats:
        return [*lines, f"if command -v {quote(python)} >/dev/null; then {look} exact || exit 1; fi"]
    return [*lines, _meanwhile(look)]


def asking_lines(context: LaunchContext, payload: str) -> list[str]:
    """A command such as `PYTHONPATH=src python t.py` keeps its Python from noting itself, so that is asked."""
    command, file = context.job.spec.command, context.origin.file
    is_shell_script = file and not file.path.lower().endswith((".py", ".ipynb"))
    script = join(command) if isinstance(command, list) else command or (file.text if file and is_shell_script else "")
    if not _HIDES_OUR_SITE.search(script) or not (question := question_for(script)):
        return []
    shell = ["/bin/sh", f"{payload}/shell.sh"] if context.is_contained else [context.layout.shell]
    note = quote(_NOTE.format(site=f"{payload}/site"))
    return [_meanwhile(f"DEQUE_ASK={note} {join([*shell, '-c', question, context.file or shell[0]])}")]
