"""`{NAME}` in a command, a name or a path."""

import re
from collections.abc import Mapping

from jupyter_deque.model.parameters import as_typed

PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")  # ${NAME} is the shell's


def placeholders_in(*texts: str) -> set[str]:
    return {name for text in texts for name in PLACEHOLDER.findall(text)}


def fill(text: str, parameters: Mapping[str, object]) -> str:
    return PLACEHOLDER.sub(lambda match: str(as_typed(parameters.get(match[1], match[0]))), text)
