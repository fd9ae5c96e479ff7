"""`{NAME}` in a command, a name or a path."""

import re
from collections.abc import Mapping

from jupyter_deque.model.parameters import as_typed

NESTED_NAME = re.compile(r"\+{0,2}\w+(?:[./@][\w-]+)*")
"""As Hydra writes them: `model.depth`, a group such as `data/train`, and `+seed` for one that the config lacks."""
PLACEHOLDER = re.compile(rf"(?<!\$)\{{({NESTED_NAME.pattern})\}}")  # ${NAME} is the shell's


def placeholders_in(*texts: str) -> set[str]:
    return {name for text in texts for name in PLACEHOLDER.findall(text)}


def fill(text: str, parameters: Mapping[str, object]) -> str:
    return PLACEHOLDER.sub(lambda match: str(as_typed(parameters.get(match[1], match[0]))), text)
