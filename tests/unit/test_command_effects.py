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
        ('cp conf/a.yaml "$DEQUE_OUTPUT"/ && python t.py conf/a.yaml', False, False),
        ("cp conf/a.yaml ${DEQUE_OUTPUT}/a.yaml; cp -r conf /tmp; cp conf/a.yaml runs/$N/", False, False),
        ("cp -r conf $OUT; cp conf/a.yaml $OUT; cp -t out conf/a.yaml; ln -s conf/a.yaml b.yaml", False, False),
        ("rsync -a ./ $TMPDIR/conf --exclude conf; install -m 644 conf/a.yaml /tmp/a.yaml", False, False),
        ("tar czf $DEQUE_OUTPUT/code.tgz conf; tar -xf data.tar -C $TMPDIR", False, False),
        ("python t.py conf/a.yaml | tee $DEQUE_OUTPUT/a.yaml >$LOG", False, True),
        ("mkdir -p conf; touch conf/a.yaml; while true; do sleep 1; n=$((n+1)); break; done", False, True),
        ("cp conf/a.yaml $OUT/a.yaml; cp $MODEL .; cat conf/a.yaml >out/a.yaml", False, False),
        ("cp $DEQUE_OUTPUT/a.yaml conf/", True, False),
        ("cp b.yaml /p/conf/a.yaml", True, False),
        ("cp other/a.yaml $CONF", True, False),
        ("cp -t conf a.yaml", True, False),
        ("cp -rT other conf", True, False),
        ("for f in conf/a.yaml; do cp b.yaml $f; done", True, False),
        ("mv conf/a.yaml $DEQUE_OUTPUT", True, False),
        ("rsync -a other/ conf --exclude x", True, False),
        ("tar xf conf.tar", True, False),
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
def test_effects(monkeypatch, tmp_path, line, may_change, only_python_reads):
    monkeypatch.chdir(tmp_path)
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
