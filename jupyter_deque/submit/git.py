"""Asks git about the submitter's folder."""

import os

from jupyter_deque.submit.shell import Shell

PATIENCE_S = 10


def git_variables(shell: Shell) -> dict[str, str]:
    """A submission from a git hook must not work on the hook's own repository."""
    of_hook = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {name: text for name, text in shell.variables.items() if name not in of_hook}


def ask_git(folder: str, shell: Shell, *arguments: str) -> str:
    """Empty if git is missing or refuses, as it does in another user's repository."""
    if not _is_in_repository(os.path.realpath(folder)):
        return ""
    import subprocess  # this and git itself add milliseconds to a submission

    try:
        said = subprocess.check_output(
            ["git", "-C", folder, *arguments],
            env=git_variables(shell),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=PATIENCE_S,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(said)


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
