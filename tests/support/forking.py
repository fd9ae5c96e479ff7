"""Starts `deque serve` from a process that has imported it already, since imports are most of a controller's start."""

import multiprocessing
import os

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "jupyter_deque.cli.main", "jupyter_deque.controller.app"])
_ENVIRON = os.environ  # some tests replace it
_READ_AT_PYTHONS_START = ("LD_", "PYTHON", "LANG", "LC_")


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_PYTHONS_START)}


def can_fork(env):
    """Whether a fork would behave as a new process with these variables does."""
    return _start_up_variables(env) == _start_up_variables(_ENVIRON)


def _run(words, env, cwd, log):
    from jupyter_deque.cli.main import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    raise SystemExit(main(words))


class Fork:
    """The command, with as much of `subprocess.Popen` as `Deque` uses."""

    def __init__(self, words, env, cwd, log):
        self._process = _CONTEXT.Process(target=_run, args=(list(map(str, words)), env, cwd, log))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def kill(self):
        if self.poll() is None:  # the fork server reaps it, so by now its pid may be another's
            self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.join()
