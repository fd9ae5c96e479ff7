"""What a job gets of its predecessors' files."""

import pytest

from jupyter_deque.backends.inheritance import Bequest, beside_the_code, combine, rebased
from jupyter_deque.content.tree import Entry
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.source_files import is_source


def job(number, after=(), **files):
    entries = {name.replace("_", "/"): text and Entry("file", digest=text) for name, text in files.items()}
    return Bequest(number, 1 << number, sum(1 << other for other in after), entries)


@pytest.mark.parametrize(
    ("jobs", "files", "deleted"),
    [
        pytest.param([job(1, a="x"), job(2, b="y")], {"a": "x", "b": "y"}, [], id="each its own"),
        pytest.param([job(1, a="x"), job(2, a="x")], {"a": "x"}, [], id="the same"),
        pytest.param([job(1, a="x"), job(2, [1], a="y")], {"a": "y"}, [], id="the later of a chain"),
        pytest.param([job(1, a="x"), job(2, [1]), job(3, [1], a="y")], {"a": "y"}, [], id="a diamond"),
        pytest.param([job(1, a="x"), job(2, a="y"), job(3, [1, 2], a="z")], {"a": "z"}, [], id="a dispute settled"),
        pytest.param([job(1, a="x"), job(2, [1], a=None)], {}, ["a"], id="deleted later"),
        pytest.param([job(1, a_b="x"), job(2, [1], a="y")], {"a": "y"}, ["a/b"], id="a folder replaced"),
        pytest.param([job(1, own="x"), job(2, own="y")], {}, [], id="source is nobody's to dispute"),
    ],
)
def test_what_it_gets(jobs, files, deleted):
    tree, gone, _ = combine(jobs, lambda name: name == "own")
    assert ({name: entry.digest for name, entry in tree.items() if entry.digest}, gone) == (files, deleted)


@pytest.mark.parametrize("other", [job(2, a="y"), job(2, a=None), job(2, a_b="y")], ids=["text", "deleted", "folder"])
def test_two_that_disagree_are_named(other):
    with pytest.raises(Conflict, match=r"jobs 1 and 2, .* their own a "):
        combine([job(1, a="x"), other], lambda name: False)


def test_files_go_where_they_would_be_in_the_submitters_folder():
    files = dict.fromkeys(["a", "sub/b", "subway/c"])
    assert list(rebased(files, "/p", "/p/sub")) == ["b"]
    assert list(rebased(files, "/p/x", "/p")) == ["x/a", "x/sub/b", "x/subway/c"]


def test_a_link_into_the_rest_of_the_output_becomes_what_it_leads_to():
    output = {"work/best": Entry("link", target="../e1"), "e1": Entry("folder"), "e1/w": Entry("file", digest="x")}
    assert beside_the_code(output, {"best": "work/best"}) == {"best": output["e1"], "best/w": output["e1/w"]}


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [
        ("a/train.py", 10**8, True),
        ("c.YAML", 10, True),
        ("dump.yaml", 10**7, False),
        ("run", 10, True),
        ("d.csv", 1, False),
    ],
)
def test_what_counts_as_source(name, size, expected):
    assert is_source(name, size, also={"run"}) is expected
