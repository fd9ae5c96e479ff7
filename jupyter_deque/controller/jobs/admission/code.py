"""What a job runs, and where: its file or command, its folders and its source."""

import json
import os
import re
from collections.abc import Callable
from pathlib import PurePath

from jupyter_deque.controller.jobs.admission.draft import Draft, files_needed
from jupyter_deque.controller.jobs.admission.parameters import command_parameters, notebook_parameters
from jupyter_deque.controller.jobs.admission.spark import check_jar
from jupyter_deque.formats import notebook
from jupyter_deque.model.base import Json
from jupyter_deque.model.environment import USER
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.job import Choice
from jupyter_deque.model.limits import check_plain
from jupyter_deque.model.origin import Code, File, Start
from jupyter_deque.model.raw_spec import is_job_file, is_path
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import KERNEL_PREFIX, PROGRAM_SUFFIXES, listing, names_r, suggest
from jupyter_deque.node.accounts import Account, acting_as

_TABLES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".feather")
"""A service holds these as it does its model, which the owner of a dashboard may not expect."""


def _as(account: Account, test: Callable[[str], bool], path: str) -> bool:
    with acting_as(account):
        return test(path)


def is_folder(draft: Draft, account: Account, path: str) -> bool:
    return draft.aside.look_at(path, _as, account, os.path.isdir, path)


def settle_code(draft: Draft, spec: Spec) -> Spec:
    spec = _settle_paths(draft, spec)
    spec = _check_notebook(draft, spec) if spec.is_notebook else _check_command(draft, spec)
    return spec.but(name=spec.name or spec.default_name())


def unfetched(draft: Draft, spec: Spec) -> Spec:
    """A preview fetches no repository, so it goes without the files that would be read there."""
    _check_source(spec)
    environment = spec.environment
    environment = environment.but(requirements=None, name=None if is_path(environment.name or "") else environment.name)
    return spec.but(name=spec.name or spec.default_name(), work_dir=draft.origin.folder, environment=environment)


def _check_source(spec: Spec) -> None:
    if spec.source.ref and not spec.source.git:
        raise refuse("source.ref", "A ref needs a repository. Give source.git too.")
    if spec.source.live and spec.source.is_packed:
        raise refuse("source.live", "A snapshot or a repository can't be live. Drop --live, or the other option.")


def _settle_paths(draft: Draft, spec: Spec) -> Spec:
    origin, source = draft.origin, spec.source
    if not spec.runs_a_program and (spec.command or spec.file):
        raise refuse("command", f"{spec.a_kind} brings its own program. Remove the command or the file.")
    if spec.kind == "cell" and not draft.known.snapshots.has(draft.caller.name, origin.attachment or ""):
        raise refuse("kind", "A cell comes with its code and variables. Submit it with %%deque.")
    if spec.runs_a_program and not spec.command and not spec.file:
        raise refuse("command", "There is nothing to run. Give a file, or a command after `--`.")
    file, work_dir, output = (
        path and origin.resolve(path.replace(USER, draft.caller.name))
        for path in (spec.file, spec.work_dir, spec.output)
    )
    spec = spec.but(file=file, work_dir=work_dir, output=output)
    if file and is_job_file(file):
        raise refuse("file", f"{file} is a job file, which only a submission may name. Name a script or notebook here.")
    _check_source(spec)
    wanted_git = source.git and f"{source.git}@{source.ref or ''}"
    packed = origin.packed if origin.packed and origin.packed.fallback != source.is_packed else None
    is_stored = packed and draft.known.snapshots.has(draft.caller.name, packed.key)
    if packed and packed.fallback and not is_stored:
        packed = None
    if source.is_packed and not draft.is_preview and not (packed and is_stored and packed.git == wanted_git):
        raise files_needed(spec.given(), "its snapshot")
    if file and (not origin.file or origin.file.path != file):
        raise files_needed(spec.given(), f"the text of {file}")
    draft.origin = origin.but(packed=packed, file=origin.file if file else None)
    draft.warn(*packed.notes if packed else ())

    work_dir = work_dir or (os.path.dirname(file) if file and spec.is_notebook else origin.folder)
    check_plain([work_dir, file, output], "The path of the job's folder")
    lacks_folder = draft.account and work_dir not in origin.folder_ids and not is_folder(draft, draft.account, work_dir)
    if lacks_folder and not packed and not spec.environment.image:
        raise refuse("work_dir", f"There is no folder {work_dir}. Create it, or give another --work-dir.")
    if spec.is_notebook and not spec.service and output == os.path.dirname(str(file)):
        raise refuse("output", "The executed notebook would replace the original there. Use another --output.")
    if draft.account and output and draft.aside.look_at(output, _as, draft.account, os.path.isfile, output):
        raise refuse("output", f"{output} is a file. Give --output a folder.")
    return spec.but(work_dir=work_dir)


def settle_frozen_code(draft: Draft, choice: Choice) -> None:
    """The client stores it before it knows what the templates say. A bare HTTP request has none, and runs live."""
    spec, origin = choice.spec, draft.origin
    if spec.kind not in ("batch", "service", "worker") or spec.source.live or spec.source.git or not origin.code:
        draft.origin = origin.but(code=None)
        return
    python_path = spec.environment.variables.get("PYTHONPATH") or origin.variables.get("PYTHONPATH", "")
    start = Start(
        work_dir=str(spec.work_dir),
        file=spec.file or "",
        python=f"{choice.own_prefix}/bin/python" if choice.own_prefix else origin.python,
        python_path=":".join(filter(None, [python_path, *_editable_elsewhere(draft, choice)])),
    )
    if origin.code.start != start or not draft.known.snapshots.has(draft.caller.name, origin.code.key):
        need = files_needed(spec.given(), "its source files")
        need.details["start"] = start.model_dump()
        raise need
    draft.origin = origin.but(fingerprints={})
    if origin.code.note and not spec.source.snapshot:
        draft.warn(origin.code.note)
    draft.warn(*_held_in_words(origin.code))


def _held_in_words(code: Code) -> list[str]:
    def names(paths: list[str]) -> str:
        return listing((os.path.relpath(path, code.roots[0]) for path in paths), 5)

    tables = [path for path in code.held if path.lower().endswith(_TABLES)]
    patterns = [*code.listings, *(f"{folder}/{pattern}" for folder, pattern, _ in code.counted)]
    effects = [f"goes on reading {names(tables)} as of now"] if tables else []
    effects += [f"doesn't see files that you add later to {names(patterns)}"] if patterns else []
    mend = "To show later changes, list that in .dequeignore."
    return [f"This version {', and '.join(effects)}. {mend}"] if effects else []


def _editable_elsewhere(draft: Draft, choice: Choice) -> list[str]:
    """The folders that its project's environment will import from, other than those in or around its own."""
    project, here = draft.origin.project_of(choice.recipes), PurePath(str(choice.spec.work_dir))
    folders = map(PurePath, project.editable_folders if project else ())
    return [str(folder) for folder in folders if not folder.is_relative_to(here) and not here.is_relative_to(folder)]


def _misplaced_options(spec: Spec) -> list[str]:
    """Those whose lack changes the result, and which few programs have for a purpose of their own."""
    lacks = {
        "--gpus": not spec.resources.gpus and "The job has no GPU",
        "--sweep": not spec.sweep and "The job is no sweep",
        "--metric": spec.sweep and not spec.metric and "The sweep has no metric to rank by",
        "--goal": spec.sweep and not spec.goal and "The sweep has no goal",
        "--stop-early": spec.sweep and not spec.stop_early and "Deque stops no job early",
    }
    return [
        f"{lack}: `{flag}` after the file is the file's own. Put Deque's options before it."
        for flag in (word.partition("=")[0] for word in spec.args)
        if (lack := lacks.get(flag))
    ]


def _check_command(draft: Draft, spec: Spec) -> Spec:
    file = draft.origin.file
    if file and not file.path.lower().endswith((*PROGRAM_SUFFIXES, ".sh")) and not re.match("#(!|SBATCH)", file.text):
        verb = "service up NAME" if spec.service else "submit"
        raise refuse(
            "file",
            f"Deque runs .py, .sh, .ipynb, .R and .jar files, and scripts that start with #!. {file.path} is none "
            f"of them. Name its program, like this: deque {verb} -- PROGRAM {os.path.basename(file.path)}",
        )
    if file and spec.is_jar:
        spec = check_jar(spec, file.text, draft)
    if spec.kernel and not names_r(spec.kernel):
        draft.warn(f'Only a notebook has a kernel, so "{spec.kernel}" is not used.')
    if spec.resume_cells and spec.kind == "batch":
        draft.warn("Only a notebook has cells, so --resume-cells is not used.")
    draft.warn(*_misplaced_options(spec))
    return spec.but(parameters=command_parameters(draft, spec))


def _read_notebook(text: str, name: str) -> tuple[Json, str]:
    content = notebook.read_notebook(text, name)
    return content, json.dumps(content)


def _check_notebook(draft: Draft, spec: Spec) -> Spec:
    origin = draft.origin
    assert origin.file
    name = os.path.basename(origin.file.path)
    if spec.args:
        raise refuse("args", f"A notebook takes no arguments, but got: {listing(spec.args)}. Use -p NAME=VALUE.")
    content, text = draft.aside.compute(origin.file.text, _read_notebook, origin.file.text, name)
    draft.origin = origin.but(file=File(path=origin.file.path, text=text))
    language = str(content["metadata"].get("kernelspec", {}).get("language") or "python")
    if not (spec.kernel or content["metadata"].get("kernelspec", {}).get("name") or language.lower() == "python"):
        choices = listing(sorted(origin.kernels), 30)
        raise refuse("kernel", f"{name} is in {language}, but names no kernel. Choose one with --kernel: {choices}.")
    kernel: str | None = (spec.kernel or notebook.kernel_name(content)).lower()
    # Jupyter takes "python" for its own kernel, and a template's kernel names no program.
    if kernel not in origin.kernels and (kernel == "python" or str(kernel).startswith(KERNEL_PREFIX)):
        kernel = "ir" if kernel != "python" and language.lower() == "r" else "python3"
    if names_r(kernel):  # the job's own R runs it, unless Jupyter has been told of another
        kernel, language = kernel if kernel in origin.kernels else "ir", "R"
    elif spec.environment.image or spec.environment.name:
        # Those bring their own Python. The submitter's names for it mean nothing there.
        kernel = None if language.lower() == "python" and spec.kernel in (None, "python", *origin.kernels) else kernel
    elif kernel in origin.kernels:
        language = origin.kernels[str(kernel)].language
    else:
        raise refuse(
            "kernel",
            f'There is no kernel "{kernel}" for {name}.{suggest(str(kernel), origin.kernels)} '
            f"Choose one with --kernel: {listing(sorted(origin.kernels), 30)}.",
        )
    if spec.parameters and language.lower() not in ("python", "r"):
        raise refuse("parameters", f'Parameters work with Python and R kernels only, and "{kernel}" is neither.')
    if spec.resume_cells and language.lower() != "python":
        raise refuse(
            "resume_cells", f'Only a Python kernel can be saved, and "{kernel}" is not one. Drop --resume-cells.'
        )
    if spec.resume_cells and spec.distributed.is_on:
        raise refuse(
            "resume_cells", "A framework's connections can't be saved. Drop --resume-cells, and use checkpoints."
        )
    return spec.but(kernel=kernel, parameters=notebook_parameters(draft, spec, content, name))
