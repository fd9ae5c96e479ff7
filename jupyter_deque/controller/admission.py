"""From a request to a job's merged specs, or to a refusal. Nothing is stored here."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from jupyter_deque.launch.command import placeholders
from jupyter_deque.model import notebook
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import FilesNeeded, Invalid
from jupyter_deque.model.job import Choice
from jupyter_deque.model.node import Node
from jupyter_deque.model.origin import File, Origin
from jupyter_deque.model.spec import Spec, masked
from jupyter_deque.model.text import listing, suggest
from jupyter_deque.scheduler.explain import why_never
from jupyter_deque.scheduler.snapshot import Need


@dataclass
class Draft:
    """A job on its way in."""

    choices: list[Choice]
    origin: Origin
    warnings: list[str] = field(default_factory=list)

    def warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings.append(sentence)


def refuse(field_name: str, message: str) -> Invalid:
    return Invalid(message, fields={field_name: message})


def admit(merged: dict[str | None, Json], origin: Origin, nodes: Sequence[Node]) -> Draft:
    """`merged` has a whole spec for each of the job's templates, in the user's order."""
    draft = Draft([], origin)
    for template, values in merged.items():
        spec = _settle_paths(Spec.parse(values), origin)
        spec = _check_notebook(spec, draft) if spec.is_notebook else _check_command(spec, draft)
        draft.choices.append(Choice(template=template, spec=spec.but(name=spec.name or spec.default_name())))
    problems = [why_never(Need.of(choice.spec), nodes) for choice in draft.choices]
    if all(problems):
        raise refuse("resources", str(problems[0]))
    for choice, problem in zip(draft.choices, problems, strict=True):
        if problem:
            draft.warn(f'Template "{choice.template}" cannot run now. {problem}')
    return draft


def _settle_paths(spec: Spec, origin: Origin) -> Spec:
    def resolve(path: str) -> str:
        home = origin.variables.get("HOME", "~")
        return os.path.normpath(os.path.join(origin.folder, re.sub(r"^~(?=/|$)", lambda _: home, path)))

    if not spec.command and not spec.file:
        raise refuse("command", "There is nothing to run. Give a file, or a command after `--`.")
    file = spec.file and resolve(spec.file)
    if file and (not origin.file or origin.file.path != file):
        raise FilesNeeded(f"The client has not sent {file}.", spec=masked(spec.given()))
    work_dir = resolve(spec.work_dir or (os.path.dirname(file) if file and spec.is_notebook else "."))
    output = spec.output and resolve(spec.output)
    if spec.is_notebook and output == os.path.dirname(str(file)):
        raise refuse("output", "The executed notebook would replace the original there. Use another --output.")
    return spec.but(file=file, work_dir=work_dir, output=output)


def _check_command(spec: Spec, draft: Draft) -> Spec:
    file = draft.origin.file
    if spec.file and file and not file.path.lower().endswith((".py", ".sh")) and not file.text.startswith("#!"):
        raise refuse(
            "file",
            f"Deque runs .py, .sh and .ipynb files, and scripts that start with #!. {file.path} is none of "
            f"them. Name its program, like this: deque submit -- PROGRAM {os.path.basename(file.path)}",
        )
    if spec.kernel:
        draft.warn(f'Only a notebook has a kernel, so "{spec.kernel}" is not used.')
    for name in spec.parameters.keys() - placeholders(spec):
        draft.warn(f"The parameter {name} is not used. Write {{{name}}} where the command should have it.")
    return spec


def _check_notebook(spec: Spec, draft: Draft) -> Spec:
    origin = draft.origin
    assert origin.file
    name = os.path.basename(origin.file.path)
    if spec.args:
        raise refuse(
            "args",
            f"A notebook takes no arguments, but got: {listing(spec.args)}. "
            "Give it parameters with -p NAME=VALUE, and put Deque's options before the file.",
        )
    content = notebook.read_notebook(origin.file.text, name)
    kernel = (spec.kernel or notebook.kernel_name(content)).lower()
    if kernel not in origin.kernels:
        raise refuse(
            "kernel",
            f'There is no kernel "{kernel}" for {name}.{suggest(kernel, origin.kernels)} '
            f"Choose one with --kernel: {listing(sorted(origin.kernels), 30)}.",
        )
    if spec.parameters and origin.kernels[kernel].language.lower() != "python":
        raise refuse("parameters", f'Parameters work with Python kernels only, and "{kernel}" is not one.')
    defaults = notebook.tagged_cell(content, notebook.PARAMETERS_TAG)
    if spec.parameters and defaults is None:
        draft.warn(f'{name} has no cell tagged "parameters", so they go first, and later cells may replace them.')
    elif defaults is not None:
        known = set(re.findall(r"\w+", content["cells"][defaults]["source"]))
        for parameter in spec.parameters.keys() - known:
            draft.warn(f"The parameters cell of {name} has no {parameter}.{suggest(parameter, known)}")
    draft.origin = origin.but(file=File(path=origin.file.path, text=json.dumps(content)))
    return spec.but(kernel=kernel)
