import pytest

from jupyter_deque.formats.trace import read_trace
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.model.sweep import points


def test_a_grid_has_every_combination_in_order():
    assert points({"a": "1..2", "b": ["x", 0.5]}, None, 0) == [{"a": a, "b": b} for a in (1, 2) for b in ("x", 0.5)]


def test_samples_are_seeded_and_within_their_bounds():
    axes = {"lr": "loguniform(1e-5, 1e-1)", "n": "randint(1,3)", "p": "uniform(0,1)", "opt": ["adam", "sgd"]}
    drawn = points(axes, 200, 7)
    assert drawn == points(axes, 200, 7) != points(axes, 200, 8)
    assert ({point["n"] for point in drawn}, {point["opt"] for point in drawn}) == ({1, 2, 3}, {"adam", "sgd"})
    assert all(1e-5 <= point["lr"] <= 1e-1 and 0 <= point["p"] <= 1 for point in drawn)
    assert 70 < sum(point["lr"] < 1e-3 for point in drawn) < 130


def test_samples_of_a_grid_are_distinct():
    assert len({point["a"] for point in points({"a": "1..10"}, 9, 0)}) == 9


@pytest.mark.parametrize(
    ("axes", "samples", "says"),
    [
        ({"a": "uniform(0,1)"}, None, "--samples N"),
        ({"a": "loguniform(0,1)"}, 2, "LOW above 0"),
        ({"a": ""}, None, "no values for a"),
        ({"a": "1..1000", "b": "1..1000"}, None, "1000000 jobs, and the most is 10000"),
        ({"a": "1..99999999999"}, None, "too long a range"),
    ],
)
def test_a_bad_sweep_is_refused(axes, samples, says):
    with pytest.raises(DequeError, match=says):
        points(axes, samples, 0)


@pytest.mark.parametrize(
    "text",
    [
        "submit_s,gpus,run_s\n0,1,1.5\n7,2,3\n",
        'Our cluster\n\n"Run_S"; GPUs ;note;Submit s\n1,5;1;a;0\n;;;\n3;2.0;"b;c";7',
        "submit_s\tgpus\trun_s\t\n 0\t1\t1.5\t\n# a remark\n7\t2\t3e0\t\n\n",
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(text):
    assert [row[:3] for row in read_trace(text, "t.csv")] == [(0, 1, 1.5), (7, 2, 3)]


@pytest.mark.parametrize(
    ("row", "says"),
    [("0,0.5,1", "Round a share"), ("0,1,", 'run_s is ""'), ("-1,1,1", "0 or more"), ('0,1,"1,234"', "thousands"),
     ("0,1,1,234", "more values"), ("0,1,nan", "not a number")],
)  # fmt: skip
def test_a_bad_row_is_named(row, says):
    with pytest.raises(Invalid, match=f"t.csv, line 2.*{says}"):
        read_trace(f"submit_s,gpus,run_s\n{row}", "t.csv")


@pytest.mark.parametrize("row", ["#DIV/0!,1,5", "#N/A,#N/A,#N/A", "#REF!,1,5", "#WERT!,1,5", "####,1,5", "#NAME?,,"])
def test_a_spreadsheets_error_is_no_comment(row):
    with pytest.raises(Invalid, match=r't.csv, line 3: submit_s is "#'):
        read_trace(f"submit_s,gpus,run_s\n0,1,1\n{row}", "t.csv")


def test_a_row_whose_first_cell_is_a_ticket_is_a_job_and_a_remark_is_not():
    text = "id,submit_s,gpus,run_s\n#17,0,1,2\n# Monday, Tuesday, and so on, to Friday, at noon\n# 18,5,1,2\n#todo"
    assert [row[:3] for row in read_trace(text, "t.csv")] == [(0, 1, 2)]


@pytest.mark.parametrize("cell", ["1,234,567.0", "1.234.567,0", "1,234,567", "1.234.567", "1 234 567"])
def test_marks_that_can_only_be_for_thousands_are_read(cell):
    assert read_trace(f'submit_s,gpus,run_s\n0,1,"{cell}"', "t.csv")[0].run_s == 1234567
