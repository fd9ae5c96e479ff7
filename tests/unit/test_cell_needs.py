"""Which of a notebook's variables go along with a cell."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from jupyter_deque.jupyter.magics.needs import names_mentioned, names_read
from jupyter_deque.jupyter.magics.sending import Payload
from jupyter_deque.payload import saves
from jupyter_deque.payload.module_changes import ModuleChanges


@pytest.mark.parametrize(
    ("cell", "needed"),
    [
        ("a = 1\nb = a + c", {"c"}),
        ("a = a + 1\nb += 1\ndel c", {"a", "b", "c"}),
        ("if a:\n    b = 1\nc = b", {"a", "b"}),
        ("for row in rows:\n    total = row", {"rows"}),
        ("for data in data:\n    pass", {"data"}),
        ("for table[key] in rows:\n    pass", {"table", "key", "rows"}),
        ("with lock as held, held.child as child:\n    a = child\nb = held, a", {"lock"}),
        ("with session.begin() as session:\n    pass", {"session"}),
        ("with lock:\n    if a:\n        best = 1\nb = best", {"lock", "a", "best"}),
        ("with lock:\n    a = 1\n    b = a", {"lock"}),
        ("rate: Rate = 1\nb = rate", {"Rate"}),
        ("rate: Rate\nb = rate", {"Rate", "rate"}),
        ("a = [n for n in numbers]\nb = n", {"numbers", "n"}),
        ("import a.b, c as d\nfrom e import f\ndef g(): return a, h\nclass I: pass\nj = d, f, g, I", {"h"}),
        ("a = await fetch(b)", {"fetch", "b"}),
    ],
)
def test_a_cell_needs_what_it_may_read_before_it_assigns(cell, needed):
    assert names_read(cell) == needed


@pytest.mark.parametrize(
    ("cell", "mentioned"),
    [
        ("frame.query('a > @limit and b < @top')", {"limit", "top"}),
        ("frame.query(f'{column} > @limit')", {"limit"}),
        ("pandas.eval('left + right')", {"left", "right"}),
        ("print('limit')", set()),
    ],
)
def test_a_cell_may_need_what_its_texts_mention(cell, mentioned):
    assert names_mentioned(cell) == mentioned


@pytest.mark.parametrize(
    ("notebook", "cell", "sent"),
    [
        ("a = [1]; b = a; c = [1]", "a", "a b"),
        ("a = [[]]; b = {'x': (a[0], c := [])}; d = [c]; e = []", "a", "a b c d"),
        ("rows = [[n] for n in range(2000)]; a = rows[7]", "a", "a rows"),
        ("a = numpy.zeros(4); b = a[1:]; c = a.copy()", "a", "a b"),
        ("a = numpy.zeros(4); b = a[1:]; c = [a[:1]]", "b", "a b c"),
        ("a = []; b = numpy.empty(1, object); b[0] = a", "a", "a b"),
        ("class A:\n    kept = []\na = A.kept; b = A()", "a", "A a b"),
        ("a = pandas.DataFrame({'x': [1]}); b = a.copy(); c = {'of': a}", "a", "a c"),
        ("a = 1; b = 2; text = 'x > @a'\ndef f(frame): return frame.query('x > @b')", "f, text", "a b f text"),
        ("a = (n for n in '')", "'ada@a'", ""),
    ],
)
def test_what_is_joined_to_a_cells_variables_goes_along(monkeypatch, notebook, cell, sent):
    monkeypatch.setattr("jupyter_deque.jupyter.magics.sending.modules", ModuleChanges())  # not other tests' changes
    namespace = {"__name__": "__main__"}
    exec(f"import numpy, pandas\n{notebook}", namespace)
    shell = SimpleNamespace(user_ns=namespace, user_ns_hidden={}, transform_cell=str)
    with closing(Payload(shell, cell)) as payload:
        assert sorted(saves.names_in(payload.request)) == sent.split()
