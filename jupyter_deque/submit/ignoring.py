"""What .gitignore and .dequeignore name."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from jupyter_deque.formats.files import read_text
from jupyter_deque.model.errors import Invalid

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILES = (".gitignore", ".dequeignore")

Rules = list[tuple[Path, "GitIgnoreSpec"]]


def rules_in(folder: Path, names: tuple[str, ...] = IGNORE_FILES) -> Rules:
    files = [folder / name for name in names if (folder / name).is_file()]
    if not files:
        return []
    from pathspec import GitIgnoreSpec  # which takes longer than the rest of a small folder's search

    rules = []
    for file in files:
        lines = []
        for line in read_text(str(file)).split("\n") if file.name == IGNORE_FILES[1] else _gits_lines(file):
            try:
                GitIgnoreSpec.from_lines([line])
                lines.append(line)
            except ValueError as error:
                if file.name == IGNORE_FILES[1]:  # git passes over such a line of its own
                    raise Invalid(f"{file} has a line that is no pattern ({error}). Mend it.") from None
        rules.append((folder, GitIgnoreSpec.from_lines(lines)))
    return rules


def _gits_lines(file: Path) -> list[str]:
    """A job may be submitted from any folder that git accepts, whatever bytes its comments have."""
    try:
        return read_text(str(file)).split("\n")
    except Invalid:
        return file.read_text(errors="surrogateescape").split("\n") if os.access(file, os.R_OK) else []


def rules_above(root: Path, names: tuple[str, ...] = IGNORE_FILES) -> Rules:
    """Those of the repository that holds `root`, unless they ignore `root` itself."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    rules = rules_in(top, (".git/info/exclude",))
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    rules += [rule for folder in above for rule in rules_in(folder, names)]
    return [] if root != top and is_ignored(root, True, rules) else rules


def is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    """As in git, the nearest file that has a say decides."""
    slash = "/" if is_folder else ""
    verdicts = (spec.check_file(f"{path.relative_to(base)}{slash}").include for base, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)
