"""sbatch's options, and the values that it shares with srun."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_deque.formats.slurm.directives import Directives
from jupyter_deque.launch.shell_scripts import keeping_commands
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.node import Gpu
from jupyter_deque.model.spec import Spec, merge
from jupyter_deque.payload.slurm import values
from jupyter_deque.payload.slurm.options import SBATCH, SRUN, sbatch_line


def read(*lines, **options):
    script = "#!/bin/bash\n" + "".join(f"#SBATCH {line}\n" for line in lines) + "echo\n"
    return Directives(script, "a.sh", options, queues=["long"], pools=["dgx"])


def spec_of(directives):
    return merge(directives.spec, directives.allocation.on(directives.allocation.node_counts()[0]))


@pytest.mark.parametrize(
    ("line", "spec"),
    [
        ("-t 90", {"time_limit": "1h30m"}),
        ("--time=2:30", {"time_limit": "3m"}),
        ("--time 1-12", {"time_limit": "1d12h"}),
        ("-t1-2:03:04  # a comment's words", {"time_limit": "1d2h4m"}),
        ("--mem=4096", {"resources": {"memory": "4GiB"}}),
        ("--MEM=4gb", {"resources": {"memory": "4GiB"}}),
        ("--mem=0 -A physics --wckey=submitit --hint=nomultithread", {}),
        ("-b now+1hour", {"begin": "now+1hour"}),
        ("--mem-per-cpu=1500K -n 2 -c 3", {"resources": {"cpus": 6, "memory": "12MiB"}}),
        ("--gres=gpu", {"resources": {"gpus": 1}}),
        ("--gres=gpu:a100:2,rig:1", {"resources": {"gpus": 2, "gpu_model": "a100", "custom": {"rig": 1}}}),
        ("-G 2 --cpus-per-gpu=4 --mem-per-gpu=1G", {"resources": {"gpus": 2, "cpus": 8, "memory": "2GiB"}}),
        ("--gpus-per-task=1 --ntasks=2 -N 1", {"resources": {"gpus": 2, "cpus": 2}}),
        ("-N2 -G4", {"resources": {"gpus": 2}, "distributed": {"nodes": 2}}),
        ("-G8 --gpus-per-node=2", {"resources": {"gpus": 2}, "distributed": {"nodes": 4}}),
        (
            "-n4 --tasks-per-node=2 --gpus-per-task=1",
            {"resources": {"gpus": 2, "cpus": 2}, "distributed": {"nodes": 2}},
        ),
        ("-N4 -n2", {"resources": {"cpus": 1}, "distributed": {"nodes": 2}}),
        ("-w gpu[1-2]", {"distributed": {"nodes": 2}}),
        ("--gres=gpu:2 --ntasks-per-gpu=2", {"resources": {"gpus": 2, "cpus": 4}}),
        ("-n8 -c2 -O", {"resources": {"cpus": 2}}),
        ('-J "my #1 $JOB" -p nowhere,long', {"name": "my #1 $JOB", "queue": "long"}),
        (r"-J a\ b\#1#2", {"name": "a b#1"}),
        ("-p dgx --export=ALL,A=b", {"placement": {"pool": "dgx"}, "environment": {"variables": {"A": "b"}}}),
        ("-H", {"hold": True}),
        ("--signal=B:10@90", {"warning": {"signal": "USR1", "before": "1m30s"}}),
        ("--mail-type=FAIL,TIME_LIMIT_90", {"notify": ["failure", "limit"]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_directives_keep_slurms_meanings(line, spec):
    directives = read(line)
    found = {key: value for key, value in spec_of(directives).items() if key != "slurm"}
    assert (found, directives.warnings) == (spec, [])


def test_an_array_is_a_sweep():
    spec = read("-a 0-9:4,20%2").spec
    assert (spec["sweep"], spec["max_running"]) == ({"SLURM_ARRAY_TASK_ID": [0, 4, 8, 20]}, 2)


def test_the_command_line_wins_over_variables_and_those_over_the_script():
    variables = {"SBATCH_TIMELIMIT": "7", "SBATCH_JOB_NAME": "variable", "SBATCH_MEM_PER_NODE": "5"}
    options, rest = sbatch_line(["-HJ", "line", "--mem-per-c", "3", "a.sh", "-t", "1"], variables)
    spec = spec_of(read("-t 1 -J script --mem=9 -c2", **options))
    assert (spec["name"], spec["time_limit"], spec["resources"]["memory"]) == ("line", "7m", "6MiB")
    assert rest == ["a.sh", "-t", "1"]


@pytest.mark.parametrize("line", ["-p nowhere", "-t UNLIMITED", "--nice", "--tmp=1G", "--reservation=ours"])
def test_what_leaves_the_result_alone_but_is_not_honoured_is_named(line):
    directives = read(line)
    assert spec_of(directives) == {"slurm": {}}
    assert [warning.startswith("a.sh, line 2: #SBATCH --") for warning in directives.warnings] == [True]


def test_directives_count_only_above_the_first_command():
    directives = Directives("##SBATCH -c 2\n# SBATCH -c 3\necho\n#SBATCH -c 4\n", "a.sh", {}, queues=[], pools=[])
    assert (spec_of(directives), len(directives.warnings)) == ({"slurm": {}}, 1)


@pytest.mark.parametrize(
    "line",
    [
        *("--mem=1.5G", "--mem=4GiB", "-t 2h", "--mem=1 --mem-per-cpu=1", "-c x", "-c 0", "gpu", "-J 'a", "--me=1"),
        *("--nodse=2", "-N1 -n4 --ntasks-per-node=2", "-N 300", "-N1 -n 513", "--gres=gpu:1 --gpus-per-node=2"),
        *("hetjob", "--begin=soon", "-d afternotok:1", "-d afterok:1?afterok:2", "--container=/a", "-m plane=2"),
        *("--gres=gpu:a100:1,gpu:v100:1", "--exclusive=user", "-N2 -w a", "--deadline=16:00", "--open-mode=x"),
    ],
)
def test_what_slurm_refuses_or_would_change_the_result_is_refused_with_its_line(line):
    with pytest.raises(Invalid, match=r"a\.sh, line 2: "):
        read(line)


@given(st.sampled_from(sorted(SBATCH.takes)), st.sampled_from("= "), st.text("01:-,%@=Ggpu\"' #²[]\\", max_size=9))
def test_any_directive_is_read_or_refused(name, joint, value):
    try:
        Spec.parse(spec_of(read(f"--{name}{joint}{value}")))
    except DequeError as error:
        refusal = str(error)
    else:
        return
    assert refusal.startswith("a.sh, line 2: ")


def test_an_optional_value_must_be_attached():
    assert SRUN.parse(["-lK", "-K0", "--exclusive", "env", "-i"]) == (
        [("label", ""), ("kill-on-bad-exit", ""), ("kill-on-bad-exit", "0"), ("exclusive", "")],
        ["env", "-i"],
    )


def test_host_lists_keep_their_zeros():
    assert values.hosts("a,gpu[08-10,3]-ib") == ["a", "gpu08-ib", "gpu09-ib", "gpu10-ib", "gpu3-ib"]


@pytest.mark.parametrize(
    ("words", "model", "matches"),
    [
        ("v100-32gb", "Tesla V100-SXM2-32GB", True),
        ("v100-32gb", "Tesla V100-SXM2-16GB", False),
        ("a100_80gb", "NVIDIA A100 80GB PCIe", True),
        ("rtx_6000", "NVIDIA RTX A6000", False),
    ],
)
def test_a_sites_name_for_a_card_finds_it(words, model, matches):
    assert Gpu(id="0", index="0", model=model).is_model(words) is matches


@pytest.mark.parametrize(
    ("line", "added"),
    [
        ("source /etc/profile", '; export PATH=/ours:/env:"$PATH"'),
        ('  export PATH="$HOME/bin:/usr/bin"', '; export PATH=/ours:"$PATH"'),
        ("export PATH=/opt/bin:${PATH}", ""),
        ("PATH=/opt/bin make", ""),
        (". /etc/profile.d/conda.sh", ""),
    ],
)
def test_slurms_commands_come_back_after_a_line_that_resets_path(line, added):
    assert keeping_commands(f"{line} # why\n{line}\n", "/ours", ["/env"]) == f"{line}{added} # why\n{line}{added}\n"
