"""Asks git about the submitter's folder."""

import os
from collections.abc import Callable

from jupyter_deque.submit.shell import Shell

PATIENCE_S = 10


def git_variables(shell: Shell) -> dict[str, str]:
    """A submission from a git hook must not work on the hook's own repository."""
    of_hook = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {name: text for name, text in shell.variables.items() if name not in of_hook}


def ask_git(folder: str, shell: Shell, *arguments: str) -> str:
    """Empty if git is missing or refuses, as it does in another user's repository."""
    return ask_git_meanwhile(folder, shell, *arguments)() or ""


def ask_git_meanwhile(folder: str, shell: Shell, *arguments: str) -> Callable[[], str | None]:
    """Starts git. The function waits for its answer, which is None if there is none."""
    if not _is_in_repository(os.path.realpath(folder)):
        return lambda: None
    import subprocess  # this and git itself add milliseconds to a submission

    try:
        git = subprocess.Popen(
            ["git", "-C", folder, *arguments],
            env=git_variables(shell),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return lambda: None

    def answer() -> str | None:
        with git:
            try:
                said = git.communicate(timeout=PATIENCE_S)[0]
            except subprocess.TimeoutExpired:
                git.kill()
                return None
        return None if git.returncode else os.fsdecode(said)

    return answer


def _is_in_repository(folder: str) -> bool:
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == "/":
            return False
        folder = os.path.dirname(folder)
    return True


def checked_out(folder: str, shell: Shell) -> tuple[str | None, list[str]]:
    """The commit, if there is one, and the files that change with it. A reftable repository has no such files."""
    wanted = ("HEAD", "--symbolic-full-name", "HEAD", "--git-path", "HEAD", "--git-common-dir")
    lines = ask_git(folder, shell, "rev-parse", *wanted).splitlines()
    if len(lines) != 4:
        return None, []
    commit, ref, head, common = lines
    files = [head] if ref == "HEAD" else [head, os.path.join(common, ref)]
    return commit, [os.path.realpath(os.path.join(folder, file)) for file in files]
