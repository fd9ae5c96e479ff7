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
    rules = []
    for file in (folder / name for name in names if os.path.isfile(folder / name)):
        is_ours = file.name == IGNORE_FILES[1]
        lines = read_text(str(file)).split("\n") if is_ours else _gits_lines(file)
        if patterns := [line for line in lines if line.strip() and not line.startswith("#")]:
            rules.append((folder, _compiled(patterns, file if is_ours else None)))
    return rules


def _compiled(patterns: list[str], strictly_of: Path | None) -> "GitIgnoreSpec":
    """Git passes over a line that is no pattern."""
    from pathspec import GitIgnoreSpec  # which takes longer than the rest of a small folder's search

    valid = []
    for pattern in patterns:
        try:
            GitIgnoreSpec.from_lines([pattern])
            valid.append(pattern)
        except ValueError as error:
            if strictly_of:
                raise Invalid(f"{strictly_of} has a line that is no pattern ({error}). Mend it.") from None
    return GitIgnoreSpec.from_lines(valid)


def _gits_lines(file: Path) -> list[str]:
    """A job may be submitted from any folder that git accepts, whatever bytes its comments have."""
    try:
        return read_text(str(file)).split("\n")
    except Invalid:
        return file.read_text(errors="surrogateescape").split("\n") if os.access(file, os.R_OK) else []


def rules_above(root: Path, names: tuple[str, ...] = IGNORE_FILES) -> Rules:
    """Those of the repository that holds `root`, unless they ignore `root` itself."""
    top = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), None)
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
