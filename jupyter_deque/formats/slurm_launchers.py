"""The small scripts that stand on PATH as Slurm's commands."""

from shlex import quote

COMMANDS = ("sacct", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")


def launchers(shell: str, python: str, package: str) -> dict[str, str]:
    """By their names. `python` is a word as the shell reads it.

    Give bash where there is one: dash would drop the functions that the caller has exported.
    """
    start = quote(f"{package}/slurm/start.py")
    return {name: f'#!{shell}\nexec {python} -I -X utf8 {start} {name} "$@"\n' for name in COMMANDS}
