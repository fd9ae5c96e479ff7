"""What Slurm's commands make of their words, and the modules that a script loads."""

import time

import pytest

from jupyter_deque.formats.slurm.modules import loaded_modules
from jupyter_deque.slurm import main, sacct


@pytest.mark.parametrize(
    ("script", "modules"),
    [
        ("module load a b/1.2  # c", ["a", "b/1.2"]),
        ("module --quiet add a 2>/dev/null; module purge && ml b -c", ["a", "b"]),
        ("if true; then module load a; else module swap a b; fi", ["a", "b"]),
        ('module load \\\n  "a" $B', ["a", "$B"]),
        ("# module load a\necho module load b\nml list\nml\nmodule unload c\npython -m ml train", []),
    ],
)
def test_the_modules_of_a_script(script, modules):
    assert loaded_modules(script) == modules


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("squeue --steps", "There is no option --steps."),
        ("squeue -o %Q", "The field %Q is not supported."),
        ("squeue -O nice", 'The field "nice" is not supported.'),
        ("squeue -t sleepy", "Invalid job state specified"),
        ("squeue 12", "is not an option"),
        ("sacct -o TotalCPU", 'The field "TotalCPU" is not supported.'),
        ("sacct -S soon", "Invalid time specification"),
        ("sacct -j 12.batch", "Steps have no ids here."),
        ("sinfo -T", "There is no option -T."),
        ("scancel", "No job identification provided."),
        ("scancel -s KILL", "No job identification provided."),
        ("scancel 12 -s FOO", "Unknown job signal"),
        ("scancel -A lab", "There is no option -A."),
        ("scontrol reconfigure", "is not supported"),
        ("scontrol write batch_script 12", "Only a job can write its script"),
        ("scontrol show config", "is not supported"),
        ("scontrol show hostnames n[3-1]", "Write a whole number"),
        ("scontrol update JobId=12 Nice=5", "updates a JobId's TimeLimit or Partition"),
        ("sbatch --wrap true more", "not permitted with --wrap"),
        ("sbatch missing.sh", "Unable to open file"),
        ("sbatch /dev/zero", "at most 4 MiB"),
        ("sbatch /dev/null", "must start with #!"),
        ("srun --pty bash", "deque shell"),
        ("srun -n2", "No command given"),
    ],
)
def test_what_is_not_supported_is_refused_before_the_controller_is_asked(line, said, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("DEQUE_URL", f"unix://{tmp_path}/none")
    monkeypatch.delenv("DEQUE_JOB_TOKEN_FILE", raising=False)
    command, *words = line.split()
    assert main.main(command, words) == 1
    out, error = capsys.readouterr()
    assert (out, error.startswith(f"{command}: error: "), said in error) == ("", True, True), error


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("now-2days", (2026, 5, 8, 12, 30)),
        ("now-60", (2026, 5, 10, 12, 29)),
        ("midnight", (2026, 5, 10, 0, 0)),
        ("09:15", (2026, 5, 10, 9, 15)),
        ("2026-04-01", (2026, 4, 1, 0, 0)),
        ("2026-04-01T08:05:00", (2026, 4, 1, 8, 5)),
    ],
)
def test_the_times_of_sacct(text, moment):
    assert time.localtime(sacct.read_time(text, time.mktime((2026, 5, 10, 12, 30, 0, 0, 0, -1))))[:5] == moment
