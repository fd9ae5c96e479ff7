"""A shell that has Deque's Slurm commands."""

import subprocess

_OF_A_SITE = ("MODULE", "LMOD", "BASH_FUNC_", "LOADEDMODULES")


class SlurmShell:
    def __init__(self, deque, prefix=()):
        """`prefix` runs it on another host."""
        self.deque, self._prefix = deque, prefix
        # With an empty configuration, a real command that was run by mistake would look for no cluster.
        deque.env["SLURM_CONF"] = str(deque.write("../slurm.conf", ""))
        deque.env = {name: text for name, text in deque.env.items() if not name.startswith(_OF_A_SITE)}
        self._start = deque("slurm-env")

    def call(self, line, **variables):
        command, env = [*self._prefix, "bash", "-c", self._start + line], self.deque.env | variables
        settings = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 280}
        return subprocess.run(command, env=env, cwd=self.deque.work, **settings)

    def __call__(self, line, **variables):
        """The output of a line that must succeed."""
        result = self.call(line, **variables)
        assert result.returncode == 0, result
        return result.stdout
