"""Templates from folders: each NAME.yaml is one, and so is each NAME.ipynb that none of those claims."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from jupyter_deque.formats.files import notebook_text, read_text
from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.raw_spec import is_job_file
from jupyter_deque.model.template import Template, TemplateFile


def read_folders(folders: Iterable[Path]) -> tuple[list[Template], list[str]]:
    """The templates, and a sentence for each problem. One bad file doesn't stop the controller."""
    templates, problems = [], []
    for folder in folders:
        if not folder.is_dir():
            problems.append(f"There is no folder {folder}. Mend `template_folders`.")
        files, claimed = sorted(folder.glob("[!.]*")), set[Path]()
        for file in [*(f for f in files if is_job_file(f.name)), *(f for f in files if f.suffix.lower() == ".ipynb")]:
            try:
                if file not in claimed:
                    templates.append(_read(file, claimed, problems))
            except DequeError as error:
                problems.append(f"A template was left out. {error}")
    return templates, problems


def _read(file: Path, claimed: set[Path], problems: list[str]) -> Template:
    content, warnings = TemplateFile(), list[str]()
    if is_job_file(file.name):
        content, warnings = read_spec_file(TemplateFile, read_text(str(file)), str(file))
    problems += warnings
    notebook = content.notebook
    if not (notebook or "").lstrip().startswith("{"):
        claimed.add(path := file.parent / notebook if notebook else file.with_suffix(".ipynb"))
        notebook = notebook_text(str(path)) if notebook or path.exists() else None
    try:
        if notebook and not (json.loads(notebook)["nbformat"] == 4 and "metadata" in json.loads(notebook)):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise Invalid(f"The notebook of {file} is broken or too old. Open it in JupyterLab and save it.") from None
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", file.stem).strip("-._")
    people = {"users": content.users or [], "groups": content.groups or []}
    return Template.parse({"name": name, "spec": content.spec(), "notebook": notebook, "made_by": "folder"} | people)
