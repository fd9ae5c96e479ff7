"""Somebody's shell, which is no part of any job."""

import os
import signal
import subprocess
from contextlib import contextmanager

from jupyter_deque.node.keeper.processes import TASK_MARKER


class Bystander:
    def __init__(self, shell):
        self._shell = shell

    def _ask(self, line):
        print(line, file=self._shell.stdin, flush=True)
        return self._shell.stdout.readline().strip()

    def pose_as(self, task):
        """Runs a command with the task's variable, as one does who copies a job's variables to debug it."""
        return int(self._ask(f"{TASK_MARKER}={task} sh -c 'echo $$; exec sleep 999 >&-' &"))

    def answers(self):
        return self._shell.poll() is None and self._ask("echo here") == "here"


@contextmanager
def bystander():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sh"], start_new_session=True, **pipes) as shell:
        try:
            yield Bystander(shell)
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)
