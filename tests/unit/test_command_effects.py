"""What a job's shell line is taken to do to its source."""

import pytest

from jupyter_deque.payload.site.deque_commands import Effects

SCRIPTS = {
    "run.sh": "#!/bin/sh\n# it's quick\nsleep 1\npython t.py \\\n  --c a.yaml",
    "edit.sh": "sed -i s/a/b/ x",
    "loop.sh": "sh loop.sh",
}


@pytest.mark.parametrize(
    ("line", "may_change", "only_python_reads"),
    [
        ("python t.py --config conf/a.yaml", False, True),
        ("cd src && A=1 time uv run --extra x t.py 2>&1 | tee log.txt", False, True),
        ("source .venv/bin/activate; torchrun t.py >out.txt", False, True),
        ("bash run.sh", False, True),
        ("./run.sh", False, True),
        ("export PYTHONPATH=src:$PYTHONPATH; python -c 'a; b(c)'", False, True),
        ("git rev-parse HEAD; cat t.py", False, False),
        ("cp -r data /tmp/data; python t.py", False, False),
        ("echo 1 >conf/a.yaml", True, True),
        ("F=conf/a.yaml; echo 1 >>$F", True, True),
        ("cp -r other/conf .", True, False),
        ("cp other/*.yaml conf", True, False),
        ("git checkout main", True, False),
        ("sh -c 'make; python t.py'", True, False),
        ("bash edit.sh", True, False),
        ("bash other.sh", True, False),
        ("sh loop.sh", True, False),
        ("PYTHONPATH=src python t.py", True, False),
        ("python -I t.py", True, False),
        ("uv run pytest", True, False),
        ("echo $(./prepare)", True, False),
        ("echo 'open", True, False),
    ],
)
def test_effects(line, may_change, only_python_reads):
    effects = Effects(line, lambda name: SCRIPTS.get(name.removeprefix("./")))
    assert (effects.may_change("/p/conf/a.yaml"), effects.only_python_reads) == (may_change, only_python_reads)


@pytest.mark.parametrize(
    ("line", "writes"),
    [
        ("cd conf; date >a.yaml", True),
        ("date | tee ./conf/$NAME.yaml", True),
        ("cp other/a.yaml conf", True),
        ("rm -r conf", True),
        ("sed -i s/a/b/ ../conf/a.yaml", True),
        ("sed s/a/b/ conf/a.yaml >$OUT", False),
        ("cp conf/a.yaml $DEQUE_OUTPUT/a.yaml", False),
        ("cp b.txt conf", False),
        ("Rscript t.R -i conf/a.yaml", False),
    ],
)
def test_what_it_plainly_writes(line, writes):
    assert Effects(line, lambda _: None).plainly_writes("/p/conf/a.yaml") is writes
