"""Reading a notebook for a job, and giving it parameters as papermill does."""

import json
import math
import uuid
from collections.abc import Mapping

from jupyter_deque.formats.r_source import r_literal, r_name
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.limits import check_json_values, check_plain, too_deep
from jupyter_deque.model.parameters import as_typed, literal_of
from jupyter_deque.model.text import KERNEL_PREFIX, kernel_of
from jupyter_deque.model.values import value_of

PARAMETERS_TAG = "parameters"
INJECTED_TAG = "injected-parameters"
MAX_NOTEBOOK_VALUES = 1_000_000  # each line of a cell is one
MAX_NOTEBOOK_DEPTH = 100
MAX_CELLS = 10_000


def read_notebook(text: str, name: str) -> Json:
    """A sound version 4 notebook, without its old outputs."""
    import nbformat  # slow to import, and most jobs are not notebooks

    mend = "Open it in JupyterLab, mend it and save it."
    check_json_values(text, name, MAX_NOTEBOOK_VALUES)
    try:
        notebook = json.loads(text, parse_constant=lambda _: None)  # NaN, as a browser would save it
    except RecursionError:
        raise too_deep(name, MAX_NOTEBOOK_DEPTH) from None
    except ValueError as error:
        raise Invalid(f"{name} is not a notebook: its JSON is broken ({error}). {mend}") from None
    try:
        if notebook["nbformat"] != 4:
            notebook = nbformat.reads(text, as_version=4)
        if len(notebook["cells"]) > MAX_CELLS:
            raise TooLarge(f"{name} has more than {MAX_CELLS} cells. Split it.")
        notebook["nbformat_minor"] = max(notebook.get("nbformat_minor", 0), 5)
        notebook.setdefault("metadata", {}).pop("widgets", None)
        if "kernelspec" in notebook["metadata"]:  # other tools leave these out, and --kernel can make up for them
            notebook["metadata"]["kernelspec"] = {"name": "", "display_name": ""} | notebook["metadata"]["kernelspec"]
        seen: set[str] = set()
        for cell in notebook["cells"]:
            if cell.get("id") is None or cell["id"] in seen:
                cell["id"] = uuid.uuid4().hex[:8]
            seen.add(cell["id"])
            cell["source"] = "".join(cell["source"])
            cell.setdefault("metadata", {})
            if cell["cell_type"] == "code":
                cell.update(outputs=[], execution_count=None)
        check_plain(notebook, name, math.inf, MAX_NOTEBOOK_VALUES, MAX_NOTEBOOK_DEPTH)
        # Other tools add keys of their own, which do no harm.
        nbformat.validate(notebook, relax_add_props=True)
    except nbformat.ValidationError as error:
        raise Invalid(f"{name} is not a valid notebook: {error.message[:200]}. {mend}") from None
    except (LookupError, TypeError, AttributeError, ValueError, AssertionError, RecursionError):  # nbformat's too
        raise Invalid(f"{name} is not a notebook: it lacks a format version or sound cells. {mend}") from None
    return dict(notebook)


def kernel_name(notebook: Json) -> str:
    return str(notebook["metadata"].get("kernelspec", {}).get("name") or "python3")


def is_in_r(notebook: Json) -> bool:
    kernel = notebook.get("metadata", {}).get("kernelspec", {})
    return str(kernel.get("language")).lower() == "r" or kernel.get("name") == "ir"


def tagged_cell(notebook: Json, tag: str) -> int | None:
    cells = notebook["cells"]
    return next((i for i, cell in enumerate(cells) if tag in cell["metadata"].get("tags", [])), None)


def _code_cell(id: str, source: str, **metadata: object) -> Json:
    not_run: Json = {"outputs": [], "execution_count": None}
    return {"cell_type": "code", "id": id, "metadata": metadata, "source": source} | not_run


def _target(name: str) -> str:
    """`model.depth` is `model['depth']`."""
    variable, *keys = name.split(".")
    return variable + "".join(f"[{key!r}]" for key in keys)


def with_parameters(notebook: Json, parameters: Mapping[str, object], *, is_r: bool = False) -> Json:
    """The notebook with a cell that assigns `parameters`."""
    if not parameters:
        return notebook
    outer_first = sorted(parameters.items(), key=lambda parameter: parameter[0].count("."))
    target, literal = (r_name, r_literal) if is_r else (_target, literal_of)
    lines = [f"{target(name)} = {literal(value_of(value))}\n" for name, value in outer_first]
    source = "# Parameters\n" + "".join(lines)
    cell = _code_cell(f"{INJECTED_TAG}-{len(notebook['cells'])}", source, tags=[INJECTED_TAG])
    cells = list(notebook["cells"])
    if (injected := tagged_cell(notebook, INJECTED_TAG)) is not None:
        cells[injected] = cell
    else:
        defaults = tagged_cell(notebook, PARAMETERS_TAG)
        cells.insert(0 if defaults is None else defaults + 1, cell)
    shown = {name: as_typed(value) for name, value in parameters.items()}
    metadata = notebook["metadata"] | {"papermill": {"parameters": shown}}
    return notebook | {"cells": cells, "metadata": metadata}


def template_of(text: str) -> str | None:
    """The compute template that a notebook was made for."""
    try:
        check_json_values(text, "", MAX_NOTEBOOK_VALUES)
        metadata = json.loads(text)["metadata"]
        kernel = metadata.get("kernelspec", {})
        is_a_template = kernel.get("name", "").startswith(KERNEL_PREFIX)
        name = kernel["display_name"] if is_a_template else metadata["deque"]["template"]
        if is_a_template and kernel_of(name) != kernel["name"]:
            name = kernel["name"].removeprefix(KERNEL_PREFIX)  # only the display name keeps it as it is written
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, TooLarge):
        return None
    return name if isinstance(name, str) else None


def starter_for(template: str, text: str | None, *, is_r: bool = False) -> Json:
    """A new notebook that runs on `template`. Without a starter of its own, it is blank."""
    blank = {"nbformat": 4, "nbformat_minor": 5, "cells": [_code_cell("first", "")], "metadata": {}}
    notebook: Json = json.loads(text) if text else blank
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    if is_r:  # Jupyter's own host may have no R
        kernel = {"kernelspec": {"name": kernel_of(template), "display_name": template, "language": "R"}}
    return notebook | {"metadata": kernel | notebook["metadata"] | {"deque": {"template": template}}}
