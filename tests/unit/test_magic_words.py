from functools import partial
from types import SimpleNamespace

import pytest
from IPython.core.interactiveshell import InteractiveShell

from jupyter_deque.jupyter.magics import extension


@pytest.mark.parametrize(
    ("typed", "word"),
    [
        ('"x={0: 2}"', "x={0: 2}"),
        ("\"x={'a': {'b': False}}\"", "x={'a': {'b': False}}"),
        ("""'x=[{"a": 1}, {}]'""", 'x=[{"a": 1}, {}]'),
        ("x={}", "x={}"),
        ("x={rate*4}", "x=2.0"),
    ],
)
def test_a_dict_is_a_value_and_the_notebooks_variables_are_still_filled_in(typed, word, monkeypatch):
    # A whole shell would take over this process's `__main__`.
    shell, ran = SimpleNamespace(user_ns={"rate": 0.5}), []
    shell.var_expand = partial(InteractiveShell.var_expand, shell)
    monkeypatch.setattr(extension, "run_command", ran.append)
    extension.Magics(shell).deque(f"submit -p {typed} -p lr={{rate}} a.ipynb")
    assert ran == [["submit", "-p", word, "-p", "lr=0.5", "a.ipynb"]]
