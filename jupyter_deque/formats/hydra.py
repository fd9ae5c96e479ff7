"""The signs of a Hydra script."""

import re
from collections.abc import Sequence

_MAIN = re.compile(r"(?m)^[^#\n]*?\bhydra[._]main\(|^from hydra import .*\bmain\b")
_WORD = re.compile(r"""[^\s'"|&;<>()]+""")
_QUOTED = re.compile(r"""(['"])([^'"]+)\1""")


def has_hydra_main(source: str) -> bool:
    return "hydra" in source and bool(_MAIN.search(source))


def words_of(command: str | Sequence[str], args: Sequence[str]) -> list[str]:
    """All that may name a script, also in a line that is handed to a shell."""
    parts = [*([command] if isinstance(command, str) else command), *args]
    line = " ".join(parts)
    return [*_WORD.findall(line), *parts, *(quoted for _, quoted in _QUOTED.findall(line))]
