"""Checks what a service runs, and settles how it is run."""

import os

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.formats.python_source import imported_packages, why_no_function
from jupyter_deque.formats.slurm.directives import has_directives
from jupyter_deque.model.distributed import Distributed
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.serving import AppKind, Serving
from jupyter_deque.model.spec import Spec

FRAMEWORKS: tuple[AppKind, ...] = ("streamlit", "gradio", "dash")
NOT_FOR_A_SERVICE = {
    "sweep": "A service cannot be swept. Remove --sweep. For more than one copy, use --replicas.",
    "begin": "A service starts at once, and sleeps until it is used. Remove --begin.",
    "hold": "A service starts at once, and sleeps until it is used. Remove --hold.",
    "after": "A service can't wait for a job. Remove --after, and run `deque wait ID` first.",
    "after_any": "A service can't wait for a job. Remove --after-any, and run `deque wait ID` first.",
    "retries": "A replica that fails is replaced anyway. Remove --retries.",
    "requeues": "A replica is renewed at its time limit anyway. Remove --requeues.",
    "resume_cells": "Voila runs a notebook anew for each visitor. Remove --resume-cells.",
    "slurm": "A service takes no options of sbatch. Give Deque's own, such as --gpus.",
}


def settle_serving(draft: Draft, spec: Spec) -> Spec:
    """What can be told without its files."""
    if spec.kind != "service":
        return spec.but(service=None) if spec.service else spec
    for field, problem in NOT_FOR_A_SERVICE.items():
        if getattr(spec, field):
            raise refuse(field, problem)
    if spec.is_jar:
        raise refuse("file", "A jar is submitted to Spark. To serve one, give its command: -- java -jar FILE")
    if spec.distributed.nodes > 1:
        raise refuse("distributed.nodes", "A replica runs on one node. Remove --nodes, and use --replicas for more.")
    if spec.distributed.framework:
        draft.warn(f"A replica is one program, so Deque starts no {spec.distributed.framework} for it.")
    return spec.but(service=spec.service or Serving(), distributed=Distributed())


def settle_app(draft: Draft, spec: Spec) -> Spec:
    if not (serving := spec.service):
        return spec
    file = draft.origin.file
    name, text = (os.path.basename(file.path), file.text) if file else ("", "")
    app = draft.aside.compute((name, text, serving.app, serving.function), app_of, serving, name, text)
    return spec.but(service=serving.but(app=app))


def app_of(serving: Serving, name: str, text: str) -> AppKind:
    """For a file of that name and text. A command has neither."""
    asked, suffix = serving.app, os.path.splitext(name)[1].lower()
    given = name or "a command"
    if serving.function or asked == "function":
        _check_function(serving, name, text)
        return "function"
    if suffix == ".ipynb":
        if asked not in (None, "voila"):
            raise refuse("service.app", f"{name} is a notebook, which only Voila serves. Remove --app.")
        return "voila"
    if asked == "voila":
        raise refuse("service.app", f"Voila serves a notebook, and {given} is none. Name an .ipynb file.")
    if has_directives(text):
        raise refuse("file", f"{name} is for sbatch. Remove its #SBATCH lines, and give options such as --gpus.")
    if suffix != ".py":
        if asked in FRAMEWORKS:
            raise refuse("service.app", f"--app {asked} runs a .py file, and {given} is none. Name the script itself.")
        return "command"
    if asked:
        return asked
    imported = imported_packages(text)
    found = [framework for framework in FRAMEWORKS if framework in imported]
    if len(found) > 1:
        options = " or ".join(f"--app {framework}" for framework in found)
        raise refuse("service.app", f"{name} imports {' and '.join(found)}. Say which one serves it: {options}.")
    return found[0] if found else "command"


def _check_function(serving: Serving, name: str, text: str) -> None:
    if not serving.function:
        raise refuse("service.function", "Name the function after its file, like model.py:predict.")
    if serving.app not in (None, "function"):
        raise refuse("service.app", f"{serving.function} is served as a function, not by {serving.app}. Remove --app.")
    if not name.lower().endswith(".py"):
        raise refuse("service.function", f"A function is in a .py file. Write it like model.py:{serving.function}.")
    if problem := why_no_function(text, name, serving.function):
        raise refuse("service.function", problem)
