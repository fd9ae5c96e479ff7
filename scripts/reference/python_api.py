"""The Python API and the magics, from their signatures and docstrings."""

import ast
import dataclasses
import inspect
import io
import re
import textwrap
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from types import SimpleNamespace
from typing import Any

import jupyter_deque
from jupyter_deque.client.options import OPTIONS, spec_of
from jupyter_deque.client.ssh import NewNode
from jupyter_deque.jupyter.magics.cells import CellJob
from jupyter_deque.jupyter.magics.extension import NEED_A_TERMINAL, Magics
from scripts.reference.commands import JOB_FLAGS
from scripts.reference.markdown import blocks, code, codes, prose, table

CLASSES = [
    jupyter_deque.Client,
    jupyter_deque.Job,
    jupyter_deque.Sweep,
    jupyter_deque.Flow,
    jupyter_deque.Executor,
    CellJob,
]
HEAD = ["Member", "Gives", "Meaning"]


def _members(kind: type) -> dict[str, Any]:
    """Its own methods and properties, and as None the attributes that it sets."""
    attributes = re.findall(r"self\.([a-z]\w*)(?:: [^=]+)? = ", inspect.getsource(kind.__init__))
    return dict.fromkeys(attributes) | {name: member for name, member in vars(kind).items() if name[0] != "_"}


def _parameters(function: Any) -> list[inspect.Parameter]:
    return [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name != "self"]


def _call(name: str, function: Any) -> str:
    return code(f"{name}{inspect.Signature(_parameters(function))}")


def _row(name: str, member: Any) -> list[str]:
    if member is None:
        return [code(name), "", ""]
    function = member.fget if isinstance(member, property) else member
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    gives = ast.unparse(definition.returns).replace("Json", "dict")
    shown = _call(name, member) if function is member else code(name)
    return [shown, "" if gives == "None" else code(gives), prose(function.__doc__)]


def _class(kind: type) -> str:
    rows = [_row(name, member) for name, member in _members(kind).items()]
    about = f"{_call(kind.__name__, kind)}: " if kind in (jupyter_deque.Client, jupyter_deque.Executor) else ""
    base = kind.__base__.__name__
    about += f"It is a {code(base)}. " if base not in ("object", kind.__name__) else ""  # a namesake would say nothing
    return blocks(f"## {kind.__name__}", about + prose(kind.__doc__), table(HEAD, rows))


def _job_keywords() -> list[str]:
    accepted = []
    for keyword in {word for option in OPTIONS for word in [*option.keywords, option.field.rpartition(".")[2]]}:
        with suppress(jupyter_deque.DequeError):
            spec_of({keyword: None})
            accepted.append(keyword)
    return sorted(accepted)


def _cell_flags() -> set[str]:
    with redirect_stdout(io.StringIO()) as said:
        Magics(SimpleNamespace(var_expand=lambda line, depth: line)).deque("--help", "")
    heads = re.findall(r"(?m)^  (-.*?)(?:  |$)", said.getvalue())
    return {word.rstrip(",") for head in heads for word in head.split() if word[0] == "-"} - {"-h", "--help"}


def page() -> str:
    return blocks(
        "# Python API and magics",
        f"`jupyter_deque` exports {codes(jupyter_deque.__all__)}. [Python and HTTP](../api.md) shows them in use. "
        "A `dict` is the object that the [HTTP API](http.md) answers with.",
        *map(_class, CLASSES),
        "## Keywords",
        f"`submit`, `preview` and `rerun` take the [job options](commands.md#job-options): {codes(_job_keywords())}.",
        f"`add_node` takes {codes(field.name for field in dataclasses.fields(NewNode)[1:])}.",
        "## Inside a job",
        f"{_call('report', jupyter_deque.report)}: {prose(jupyter_deque.report.__doc__)}",
        "## Magics",
        f"After `%load_ext jupyter_deque`: {prose(Magics.deque.__doc__)}",
        f"`%%deque` takes the job options and {codes(sorted(_cell_flags() - JOB_FLAGS))}. "
        f"`%deque` refuses the commands that need a terminal: {codes(NEED_A_TERMINAL)}.",
    )


def _arguments(function: Any) -> Iterator[str]:
    """Each way in which a caller may rely on an argument."""
    for place, parameter in enumerate(_parameters(function), 1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield str(parameter).removesuffix(parameter.name)
            continue
        yield parameter.name
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{place}:{parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"{parameter.name}="


def names() -> Iterator[tuple[str, list[str]]]:
    yield "python jupyter_deque", [name for name in jupyter_deque.__all__ if hasattr(jupyter_deque, name)]
    yield "python Client()", [*_arguments(jupyter_deque.Client)]
    yield "python Executor()", [*_arguments(jupyter_deque.Executor)]
    yield "python report()", [*_arguments(jupyter_deque.report)]
    for kind in CLASSES:
        methods = {name: member for name, member in _members(kind).items() if callable(member)}
        yield f"python {kind.__name__}", [name for name in _members(kind) if name not in methods]
        yield from ((f"python {kind.__name__}.{name}()", [*_arguments(method)]) for name, method in methods.items())
    yield "keywords of a job", _job_keywords()
    yield "keywords of add_node", [field.name for field in dataclasses.fields(NewNode)]
    yield "magic %%deque", [*_cell_flags()]
