import pytest

from jupyter_deque.launch.named_python import ASK, question_for


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("make data && /v/bin/python a.py > log; rm -r data", ["/v/bin/python ?"]),
        ("uv run --with x a.py --python 3", ["uv run --with x python ?"]),
        ("conda run -n ml python -m train", ["conda run -n ml python ?"]),
        ("conda activate ml\nexec torchrun \\\n  a.py", ["conda activate ml", "deque_beside torchrun"]),
        ('timeout 1h "$HOME/my env/bin/python3.12" a.py', ['"$HOME/my env/bin/python3.12" ?']),
        ("source download.sh; OUT=$(mktemp -d); python a.py; cd /", ["python ?"]),
        ("cat >b.sh <<'END'\ncd /\npython b.py\nEND\n${PYTHON:-python} a.py", ["${PYTHON:-python} ?"]),
        ("echo python; bash run.sh; $RUN_PY # python", None),
        ("bash -c $(echo'a)", None),
    ],
)
def test_only_what_prepares_the_shell_runs_before_each_python_is_asked(script, lines):
    question = question_for(script)
    assert (question and question.rpartition("\n}\n")[2].replace(f'-c "{ASK}"', "?").splitlines()) == lines
