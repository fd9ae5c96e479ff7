"""Determined's experiment and task configurations, by the keys of its schemas."""

import pytest

from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.spec import Spec


def read(text):
    spec, warnings = read_spec_file(Spec, text, "t.yaml")
    return spec.given(), [warning.split("Determined's ")[1].split()[0] for warning in warnings]


@pytest.mark.parametrize(
    "line",
    [
        "labels: [vision, nightly]",
        "integrations: {pachyderm: {dataset: {repo: cats}}}",
        "data_layer: {type: shared_fs}",
        "preemption_timeout: 600",
        "security: {kerberos: {config_file: /etc/krb5.conf}}",
        "tensorboard_storage: {type: shared_fs, host_path: /logs}",
    ],
)
def test_a_key_without_a_counterpart_loads_and_is_named(line):
    assert read(line) == ({"resources": {"gpus": 1}}, [line.partition(":")[0]])


def test_a_map_of_labels_is_a_misplaced_key_of_deques():
    with pytest.raises(Invalid, match=r"placement\.labels"):
        read("labels: {disk: ssd}")


def test_a_template_for_both_experiments_and_commands_takes_a_trials_slots():
    assert read("resources: {slots: 1, slots_per_trial: 4}") == ({"resources": {"gpus": 4}}, ["resources.slots"])


@pytest.mark.parametrize(
    ("entrypoint", "write"),
    [
        ("model_def:MnistTrial", "entrypoint: python3 model_def.py"),
        ("pkg.model:Outer.Trial", "entrypoint: python3 pkg/model.py"),
        ('":Trial"', "entrypoint: python3 __init__.py"),
        ("python -m determined.exec.harness net:Outer.Trial --debug", "entrypoint: python3 net.py"),
        ("python -u -m determined.launch.torch_distributed python3 x.py", "`command: python3 x.py`.*: pytorch"),
        ("python3.11 -X dev -W ignore -um determined.launch.horovod python3 x.py", "`command: python3 x.py`"),
        ("[/bin/python, -W, 'ignore:a b', -m, determined.launch.deepspeed, python, x.py]", "`command: python x.py`"),
        ("$PYTHON -u -m 'determined.launch.tensorflow' python3 x.py", "`command: python3 x.py`"),
        ("nets.small:Trial", "entrypoint: python3 nets/small.py"),
        ("python3 -m determined.launch.torch_distributed --trial net:Trial", "entrypoint: python3 net.py"),
        ("python -m determined.launch.torch_distributed python t.py -v", "`command: python t.py -v`.*: pytorch"),
        ("python -m determined.launch.torch_distributed --max_restarts 2 -- python t.py", "`command: python t.py`"),
        ("[python3, -m, determined.launch.tensorflow, --, python3, t.py]", "`command: python3 t.py`.*: tensorflow"),
        ("python3 -m determined.launch.horovod --autohorovod python3 t.py", "`command: python3 t.py`.*: mpi"),
        ("pip list && python -m determined.launch.deepspeed python t.py", "`command: pip list && python t.py`"),
    ],
)
def test_an_entry_point_that_needs_determined_is_refused_with_what_to_write(entrypoint, write):
    with pytest.raises(Invalid, match=f"t.yaml, line 2: .*{write}"):
        read(f"name: a\nentrypoint: {entrypoint}")


@pytest.mark.parametrize(
    "entrypoint", ["python3 train.py --data s3:bucket", "uvicorn app:main", "python -u -m app.launch.x", "./run.sh"]
)
def test_any_other_entry_point_is_the_command(entrypoint):
    assert read(f"entrypoint: {entrypoint}")[0]["command"] == entrypoint
