"""Starting a task's process. Only the child gives up privileges."""

from __future__ import annotations

import os
import signal
import warnings  # noqa: F401  (execvpe imports it, by when the child may not be able to read it)

from jupyter_deque.wire.gather import fingerprint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_deque.model.base import Json


def spawn(task: Json, argv: list[str], output: int, *, is_step: bool) -> tuple[int, int]:
    """The child's pid, and a pipe on which it says why, if it couldn't run the command."""
    complaints, complain = os.pipe()
    if pid := os.fork():
        os.close(complain)
        os.set_blocking(complaints, False)
        return pid, complaints
    doing, code = "start the job", 126
    try:
        _detach(output)
        if task["in_container"] and not is_step:
            # The engine gives the container the user's rights. None of the user's variables may reach it.
            os.execve(argv[0], argv, os.environ)
        if account := task["account"]:
            doing = f"become {task['user']}"
            os.setgroups(account["groups"])
            os.setgid(account["gid"])
            os.setuid(account["uid"])
        os.umask(task["umask"])
        doing = f"create the output folder {task['output']}"
        os.makedirs(task["output"], exist_ok=True)
        if not is_step:  # a step may be what makes that folder
            doing = f"enter the folder {task['work_dir']}"
            os.chdir(task["work_dir"])
            os.write(1, changes_in_words(task["fingerprints"], task["copied"]).encode())
        doing, code = f"run {argv[0]}", 127
        os.execvpe(argv[0], argv, task["variables"])
    except BaseException as error:
        code = code if isinstance(error, FileNotFoundError) else 126
        sentence = f"Could not {doing}: {getattr(error, 'strerror', None) or error}."
        os.write(complain, sentence.encode(errors="replace")[:1000])
    finally:
        os._exit(code)


def _detach(output: int) -> None:
    signal.set_wakeup_fd(-1)
    for number in range(1, 32):
        if number not in (signal.SIGKILL, signal.SIGSTOP):
            signal.signal(number, signal.SIG_DFL)  # an ignored signal would stay so through exec
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)


def changes_in_words(fingerprints: dict[str, str], copied: str | None) -> str:
    changed = {path for path, before in fingerprints.items() if fingerprint(path) != before}
    lines = []
    if names := {"the git commit" if "/.git/" in path else os.path.basename(path) for path in changed - {copied}}:
        lines.append(f"The code changed while this job waited ({', '.join(sorted(names)[:10])}). It runs as it is now.")
    if copied in changed:
        lines.append(f"{copied} changed while this job waited, but the copy from its submission runs.")
    return "".join(f"[deque] {line}\n" for line in lines).encode(errors="replace").decode()
