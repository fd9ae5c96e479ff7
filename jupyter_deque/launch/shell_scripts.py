"""Keeps a job's environment and Slurm's commands on PATH in a script that resets it, as Debian's /etc/profile does."""

import os
import re
from shlex import quote

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_ENDS = r"(?=[ \t]*$|[ \t]+#)"
_READS_PROFILE = re.compile(rf"^[ \t]*(?:source|\.)[ \t]+/etc/profile{_ENDS}", re.MULTILINE)
_SETS_PATH = re.compile(rf"^[ \t]*(?:export[ \t]+)?PATH=(?!\S*\$\{{?PATH\b)[^\s;\\]+{_ENDS}", re.MULTILINE)


def is_shell(interpreter: list[str]) -> bool:
    return any(os.path.basename(word) in _SHELLS for word in interpreter)


def _put_first(folders: list[str]) -> str:
    return f'export PATH={quote(":".join(folders))}:"$PATH"'


def after_login(interpreter: list[str], folders: list[str]) -> str:
    """What a login shell must run before its script. Empty for any other."""
    is_login = any(re.fullmatch(r"--login|-[a-z]*l[a-z]*", word) for word in interpreter)
    return f"{_put_first(folders)}; " if folders and is_login else ""


def keeping_commands(script: str, commands: str, environments: list[str]) -> str:
    """A real Slurm's are in /usr/bin, so a batch script takes them for granted. No line gets another number."""
    script = _SETS_PATH.sub(lambda line: f"{line[0]}; {_put_first([commands])}", script)
    return _READS_PROFILE.sub(lambda line: f"{line[0]}; {_put_first([commands, *environments])}", script)
