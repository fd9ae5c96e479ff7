"""Which files that are newer than a schedule are kept from its runs."""

import subprocess

import pytest

from jupyter_deque.node.submitted.new_source import new_source
from tests.support import need


@pytest.mark.parametrize(
    ("name", "how", "is_hidden"),
    [
        ("config_b.yaml", "", True),
        ("lr.yaml", "tracked", True),
        ("state.yaml", "", False),
        ("confusion.yaml", "", False),
        ("look.ipynb", "tracked", False),
        ("glob.py", "ignored", True),
        ("six.py", "ignored", True),
        ("model/__init__.py", "ignored", True),
        ("local_settings.py", "ignored", True),
        ("api_pb2.py", "ignored", False),
        ("config_used.yaml", "ignored", False),
    ],
)
def test_what_can_be_no_result_is_hidden(tmp_path, name, how, is_hidden):
    root = tmp_path / "p"
    for path in (root / "model.py", root / name, tmp_path / "venv/lib/python3.11/site-packages/six.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (root / ".gitignore").write_text(name if how == "ignored" else "")
    for words in (["init", "-q"], ["add", name]) if how == "tracked" else ():
        subprocess.run([need("git"), "-C", root, *words], check=True)
    found = new_source({str(root / "model.py")}, [str(root)], [str(tmp_path / "venv")], 0, None)
    assert (found.code if is_hidden else found.others) == [str(root / name)]
