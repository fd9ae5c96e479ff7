import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_deque.model import units
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import count, decode, printable


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("30m", 1800), ("1h30m", 5400), ("2d", 172800), ("1:30:00", 5400), (" 1.5 Hours ", 5400),
     ("1h 30min", 5400), ("2H", 7200), ("250ms", 0.25), ("0s", 0), ("1-12:00:01", 129601)],
)  # fmt: skip
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [("512Mi", 512 * 2**20), ("16GiB", 16 * 2**30), ("16G", 16 * 10**9), ("16 gb", 16 * 10**9), ("512m", 512 * 10**6),
     ("1.5gib", 3 * 2**29), ("100B", 100)],
)  # fmt: skip
def test_sizes(text, size):
    assert units.parse_size(text) == size


@pytest.mark.parametrize(("text", "cpus"), [("0.5", 0.5), ("500m", 0.5), (2, 2), (0.1, 0.1)])
def test_cpus(text, cpus):
    assert units.parse_cpus(text) == cpus


@pytest.mark.parametrize(
    ("parse", "text", "words"),
    [
        (units.parse_duration, "90", "ambiguous without a unit. Write 90s, 90m or 90h"),
        (units.parse_duration, "2:30", "ambiguous. Write 2h30m or 2m30s"),
        (units.parse_duration, "-5m", "not a duration"),
        (units.parse_duration, "1h30", "not a duration"),
        (units.parse_duration, "99999d", "too long"),
        (units.parse_duration, True, "must be a duration"),
        (units.parse_size, 4096, "ambiguous without a unit"),
        (units.parse_size, "1,5G", "not a size"),
        (units.parse_cpus, "0", "above 0"),
        (units.parse_cpus, "nan", "not a number"),
    ],
)
def test_what_is_unclear_is_refused(parse, text, words):
    with pytest.raises(ValueError, match=words):
        parse(text)


@given(st.integers(0, units.MAX_DURATION_S * 1000), st.integers(0, units.MAX_SIZE_BYTES))
def test_what_is_written_reads_back_the_same(milliseconds, size):
    assert units.parse_duration(units.format_duration(milliseconds / 1000)) == milliseconds / 1000
    assert units.parse_size(units.format_size(size)) == size


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    assert decode(f"a: é{line_end}b{line_end}".encode(encoding), "f") == "a: é\nb\n"


def test_another_encoding_is_named_with_its_line():
    with pytest.raises(Invalid, match=r"f, line 2: .* Save the file as UTF-8"):
        decode("a\né".encode("latin-1"), "f")


def test_text_cannot_steer_a_terminal():
    assert printable("é\x1b[2J\r\u202e") == "é\\x1b[2J\\r\\u202e"


def test_a_large_count_is_written_in_full():
    assert [count(number, "job") for number in (1, 0.1 + 0.2, 1_234_567)] == ["1 job", "0.3 jobs", "1234567 jobs"]
