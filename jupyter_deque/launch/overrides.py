"""Parameters as Hydra's overrides: `model.depth=2` among a script's arguments."""

import re

from jupyter_deque.model.origin import File
from jupyter_deque.model.placeholders import placeholders_in
from jupyter_deque.model.spec import Spec

_HYDRA_MAIN = re.compile(r"(?m)^[^#\n]*?\bhydra[._]main\(|^from hydra import .*\bmain\b")
_OVERRIDE = re.compile(r"[^-=\s][^=\s]*=|~\w")
_BARE = re.compile(r"[\w/:+.%*@|?\\-]+")


def uses_hydra(spec: Spec, file: File | None) -> bool:
    """Nothing tells what a command runs, so there a dotted name is the sign."""
    if spec.command:
        return not all(name.isidentifier() for name in spec.parameters)
    return bool(file and file.path.lower().endswith(".py") and _HYDRA_MAIN.search(file.text))


def overridden(spec: Spec, file: File | None) -> list[str]:
    """The parameters that the job gets as overrides, since no `{NAME}` places them."""
    words = [spec.command] if isinstance(spec.command, str) else spec.command or []
    placed = placeholders_in(*words, *spec.args)
    names = [name for name in spec.parameters if name not in placed]
    is_explicit = spec.parameters_variable or (spec.command and not placed.isdisjoint(spec.parameters))
    return names if names and not is_explicit and uses_hydra(spec, file) else []


def with_overrides(args: list[str], spec: Spec, file: File | None) -> list[str]:
    """Hydra takes its overrides only in one unbroken row, and of two for one name the later."""
    overrides = [f"{name}={_written(spec.parameters[name], is_whole=True)}" for name in overridden(spec, file)]
    script = max((at for at, arg in enumerate(args) if arg == "-m" or arg.endswith(".py")), default=0)
    first = script if spec.command else 0
    end = max((at + 1 for at, arg in enumerate(args) if at >= first and _OVERRIDE.match(arg)), default=len(args))
    return [*args[:end], *overrides, *args[end:]]


def _written(value: object, *, is_whole: bool = False) -> str:
    """In Hydra's grammar. What was typed as a list, a dict, a quotation or an interpolation is Hydra's to read."""
    match value:
        case None:
            return "null"
        case bool() | int() | float():
            return str(value).lower()
        case list():
            return f"[{','.join(map(_written, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{_written(item)}" for key, item in value.items()) + "}"
    text = str(value)
    if is_whole and (_BARE.fullmatch(text) or text.startswith(("[", "{", "'", '"', "${"))):
        return text
    return "'" + re.sub(r"(\\*)('|$)", lambda end: end[1] * 2 + ("\\'" if end[2] else ""), text) + "'"
