"""From a spec to the program that runs it."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from jupyter_deque.model import notebook
from jupyter_deque.model.origin import File, Origin
from jupyter_deque.model.spec import Spec
from jupyter_deque.wire.tasks import Layout

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")  # ${NAME} is the shell's


@dataclass(frozen=True)
class Command:
    argv: list[str]
    inputs: dict[str, str] = field(default_factory=dict)


def placeholders(spec: Spec) -> set[str]:
    words = [spec.command] if isinstance(spec.command, str) else spec.command or []
    return {name for word in [*words, *spec.args] for name in _PLACEHOLDER.findall(word)}


def fill(text: str, parameters: Mapping[str, object], quote: Callable[[str], str] = str) -> str:
    return _PLACEHOLDER.sub(lambda m: quote(str(parameters[m[1]])) if m[1] in parameters else m[0], text)


def command_of(spec: Spec, origin: Origin, layout: Layout) -> Command:
    args = [fill(arg, spec.parameters) for arg in spec.args]
    if isinstance(spec.command, str):
        line = fill(spec.command, spec.parameters, shlex.quote)
        return Command([layout.shell, "-c", f"{line.rstrip()} {shlex.join(args)}" if args else line])
    if spec.command:
        return Command([*(fill(word, spec.parameters) for word in spec.command), *args])
    assert origin.file, "admission reads the file of a job that has no command"
    if spec.is_notebook:
        return _notebook(spec, origin, origin.file, layout)
    return _script(origin.file, args, origin.python, layout)


def _script(file: File, args: list[str], python: str, layout: Layout) -> Command:
    name = os.path.basename(file.path)
    first_line = file.text.partition("\n")[0]
    if name.lower().endswith(".py"):
        interpreter = [python]
    else:
        interpreter = first_line[2:].split() if first_line.startswith("#!") else []
        interpreter = interpreter or [layout.shell]
    if file.runs_in_place:
        return Command([*interpreter, file.path, *args])
    # A clean copy runs, but under the file's own name, so that it still finds its neighbours.
    copy = f"{layout.input}/{name}"
    if interpreter == [python]:
        argv = [python, f"{layout.payload}/run_copy.py", copy, file.path]
    elif any(os.path.basename(word) in ("sh", "bash", "dash", "zsh", "ksh") for word in interpreter):
        argv = [*interpreter, "-c", f". {shlex.quote(copy)}", file.path]
    else:
        argv = [*interpreter, copy]
    return Command([*argv, *args], {name: file.text})


def _notebook(spec: Spec, origin: Origin, file: File, layout: Layout) -> Command:
    assert spec.kernel, "admission picks the kernel"
    work = {
        "name": os.path.basename(file.path),
        "notebook": notebook.with_parameters(json.loads(file.text), spec.parameters),
        "kernel": origin.kernels[spec.kernel].model_dump(),
    }
    # The submitter's PYTHONPATH is for the kernel, and -E keeps it from breaking the runner.
    argv = [layout.python, "-E", f"{layout.payload}/run_notebook.py", f"{layout.input}/notebook.json"]
    return Command(argv, {"notebook.json": json.dumps(work)})
