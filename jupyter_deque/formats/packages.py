"""Checks the lines of a named environment, so that a file that no node could build from is refused at once."""

import re

from packaging.requirements import InvalidRequirement, Requirement

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.git_url import without_login

CONSTRAINT = "--deque-constraint "
"""Marks a line that came from a constraints file. The build puts those in such a file again."""

_PIP_PATH_OPTION = re.compile(r"(?:-[erc]|--(?:editable|requirement|constraint)\b)[ =]*(.+)")
_PIP_OPTION = re.compile(
    r"-[if]|--(index-url|pypi-url|extra-index-url|no-index|find-links|no-binary|only-binary|prefer-binary|pre"
    r"|require-hashes|trusted-host|use-feature|all-releases|only-final)([ =]|$)"
)
_IS_ANYWHERE = re.compile(r"""["']?(/|[\w+]+://|\w+\+\w+@|\$\{)|[^@]+@ *\S*\$\{""")
"""A URL, an absolute path, or what a variable fills in at the build."""
_CONDA_PACKAGE = re.compile(r"(\S+::)?\w[\w.*+-]*( *[=<>!~\[].*| +[\d*].*)?|\S+\.(conda|tar\.bz2)(#\w+)?")


def check_pip_line(line: str, where: str) -> None:
    line = line.removeprefix(CONSTRAINT)
    wanted = option[1] if (option := _PIP_PATH_OPTION.fullmatch(line)) else line
    if _IS_ANYWHERE.match(wanted) or _PIP_OPTION.match(line):
        return
    shown = f'{where}"{without_login(line)[:80]}"'
    if option or re.fullmatch(r"[.~]\S*|[^\s@]*/\S*|[^\s@]+\.(whl|tar\.gz|zip)", wanted):
        raise Invalid(f"{shown} names a file that is not there. Mend its path, or make it absolute.")
    try:
        Requirement(re.split(r"\s--?[a-zC]", line)[0][:2000])
    except (InvalidRequirement, RecursionError):
        is_condas = line == "@EXPLICIT" or re.fullmatch(r"[\w.-]+=[^=]+=\w+", line)
        mend = (
            "For a conda environment, give the YAML that `conda env export` prints."
            if is_condas
            else "Give lines like numpy==2.1, as `pip freeze` prints them, or a conda YAML."
        )
        raise Invalid(f"{shown} is not a requirement that pip can read. {mend}") from None


def has_packages(lines: list[str]) -> bool:
    return any(not _PIP_OPTION.match(line) and not line.startswith(CONSTRAINT) for line in lines)


def check_conda_package(package: object, where: str) -> None:
    if not isinstance(package, str) or not _CONDA_PACKAGE.fullmatch(package):
        raise Invalid(
            f'{where}"{without_login(str(package))[:80]}" is not a conda package. '
            "Write it like numpy=2.1, or if it is for pip, put it under `- pip:`."
        )
