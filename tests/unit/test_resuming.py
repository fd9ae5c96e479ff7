"""When a notebook job saves, and what becomes of the paths in its variables."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from IPython.core.inputtransformer2 import TransformerManager

from jupyter_deque.payload.history import result_needed_by
from jupyter_deque.payload.moved_paths import Moves
from jupyter_deque.payload.save_budget import SaveBudget


@pytest.mark.parametrize(
    ("cells", "saved"),
    [
        pytest.param([(12, 0.1)] * 3, [0, 1, 2], id="a small state after each long cell"),
        pytest.param([(0.01, 0.1)] * 100 + [(12, 0.1)], [100], id="quick cells take nothing from a long one"),
        pytest.param([(12, 9)] * 8 + [(12, 0.1)], [8], id="a state that has become small"),
        pytest.param([(12, 1)] * 12, [3, 6, 9, 11], id="a large state now and then"),
    ],
)
def test_saving_takes_under_a_twentieth_of_the_time(cells, saved):
    """Each cell is how long it runs, and how long a save after it needs."""
    budget, spent_s, done = SaveBudget(), 0, []
    for index, (ran_s, needs_s) in enumerate(cells):
        if seconds := budget.earn(ran_s):
            budget.spend(min(seconds, needs_s), ran_out=needs_s > seconds)
            spent_s += min(seconds, needs_s)
            if needs_s <= seconds:
                done.append(index)
    assert done == saved
    assert spent_s < 0.05 * sum(ran_s for ran_s, _ in cells)


class Settings:
    def __init__(self, folder):
        self.folder = folder


def closure(path):
    return lambda: path


@pytest.mark.parametrize(
    ("make", "read"),
    [
        pytest.param(str, str, id="text"),
        pytest.param(Path, str, id="path"),
        pytest.param(lambda path: ({"a": [f"sqlite:///{path}"]},), lambda v: v[0]["a"][0][10:], id="within"),
        pytest.param(Settings, lambda value: value.folder, id="attribute"),
        pytest.param(lambda path: SimpleNamespace(a=Path(path)), lambda value: str(value.a), id="namespace"),
        pytest.param(closure, lambda value: value(), id="closure"),
        pytest.param(lambda path: np.array([path], object), lambda value: value[0], id="array"),
    ],
)
def test_a_variable_gets_the_new_path(make, read):
    moves = Moves({"output": "/a/out-1", "folder": "/a"}, {"output": "/b/out-2", "folder": "/a"})
    namespace = {"moved": make("/a/out-1/x"), "other": make("/a/out-10/x")}
    assert moves.apply(namespace, list(namespace)) == []
    assert [read(value) for value in namespace.values()] == ["/b/out-2/x", "/a/out-10/x"]


@pytest.mark.parametrize("value", [("/old/x",), {Path("/old")}, {"/old": 1}, np.array(["/old"])], ids=repr)
def test_a_path_that_cannot_be_changed_is_named(value):
    assert Moves({"output": "/old"}, {"output": "/new"}).apply({"stuck": value}, ["stuck"]) == ["stuck"]


@pytest.mark.parametrize(
    ("later_cells", "name"),
    [
        (["%env A=1\nhandle = _"], "_"),
        (["1", "handle = _"], None),
        (["for _ in 'ab': print(_)"], None),
        (["1", "Out[1]"], "Out"),
        (["_ _"], None),
    ],
)
def test_no_save_skips_a_result_that_is_needed(later_cells, name):
    assert result_needed_by(later_cells, TransformerManager().transform_cell) == name
