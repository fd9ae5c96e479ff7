"""Whatever our readers are given, they read it or refuse it in our own words."""

import hashlib
import io
import json
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from jupyter_deque.content.digests import Digests
from jupyter_deque.content.intake import Intake
from jupyter_deque.content.tree import read_tree
from jupyter_deque.controller.api.bodies import parse_body
from jupyter_deque.formats import determined, notebook
from jupyter_deque.formats.environments import conda_variables, read_definition
from jupyter_deque.formats.notebook_code import parameters_of
from jupyter_deque.formats.slurm.directives import Directives
from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.formats.trace import read_trace
from jupyter_deque.formats.yaml_file import read_yaml, write_yaml
from jupyter_deque.model import units
from jupyter_deque.model.base import nested_model
from jupyter_deque.model.errors import DequeError, TooLarge
from jupyter_deque.model.limits import check_json_values
from jupyter_deque.model.pool import PoolChange
from jupyter_deque.model.quantity import parse_quantity
from jupyter_deque.model.queue import QueueSettings
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.sweep import points
from jupyter_deque.model.text import decode
from jupyter_deque.payload.slurm.options import SBATCH
from jupyter_deque.payload.unpack import unpack
from tests.support.notebooks import notebook as notebook_text
from tests.unit.test_dialects import EVERYTHING

pytestmark = pytest.mark.slow

NUMBERS = ["0", "1", "2", "07", "59", "-1", ".", "0.5", "0.0001", "1e3", "1e999", "nan", "9" * 19, "9" * 5000, "²", "٣"]
UNITS = ["s", "ms", "m", "h", "d", "Gi", "MB", "k", "b", "P", "E"]
MARKS = [*" \t\n\r:,;=@%#/\"'\\-*&!|>[]{}()\0\xa0\x85\u2028\ufeffİ", "..", ": ", "\n  ", "- ", "<<: ", "&a ", "*a"]
WORDS = ["a", "gpu", "cpu", "true", "null", "USR1", "afterok", "all", "claim", "http://a", "snapshot", "$typed"]


def texts(*pieces, most=6):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


amounts = st.builds(str.__add__, st.sampled_from(NUMBERS), st.sampled_from(["", *UNITS]))
words = st.sampled_from(WORDS) | amounts | texts(*NUMBERS, *UNITS, *MARKS, *WORDS) | st.text(max_size=5)
scalars = words | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3), max_leaves=4
)


def paths_of(model):
    for name in model.model_fields:
        yield (name,)
        if inner := nested_model(model, name):
            yield from ((name, *path) for path in paths_of(inner))


def documents(paths):
    """Maps in which a few real fields hold anything."""

    def build(fields):
        document = {}
        for path, value, in_list in fields:
            for key in reversed(path[1:]):
                value = [{key: value}] if in_list else {key: value}
            both = isinstance(value, dict) and isinstance(document.get(path[0]), dict)
            document[path[0]] = document[path[0]] | value if both else value
        return document

    return st.lists(st.tuples(st.sampled_from(paths), values, st.booleans()), min_size=1, max_size=3).map(build)


def damaged(sound, pieces):
    """`sound`, with a few stretches replaced."""

    def damage(edits):
        result = sound
        for start, length, piece in edits:
            result = result[:start] + piece + result[start + length :]
        return result

    return st.lists(st.tuples(st.integers(0, len(sound)), st.integers(0, 8), pieces), max_size=4).map(damage)


@pytest.mark.parametrize(
    ("parse", "write"),
    [(units.parse_duration, units.format_duration), (units.parse_size, units.format_size), (units.parse_cpus, str)],
)
@given(texts(*NUMBERS, *UNITS, " ", ":") | values)
def test_an_amount_is_refused_or_reads_back_the_same(parse, write, value):
    try:
        amount = parse(value)
    except ValueError as refusal:
        assert str(refusal).startswith(('"', "this must be"))  # noqa: PT017 (only some are refused)
    else:
        assert parse(write(amount)) == amount >= 0


@given(texts(*NUMBERS, *UNITS, "+", "e"))
def test_quantities(text):
    try:
        parse_quantity(text)
    except ValueError as refusal:
        assert str(refusal).endswith("is not a quantity")  # noqa: PT017


@given(st.binary(max_size=20) | st.builds(str.encode, words, st.sampled_from(["utf-16", "utf-16-be", "utf-32"])))
def test_text_and_requests(data):
    with suppress(DequeError):
        assert "\0" not in decode(data, "a file")
        assert isinstance(parse_body(data), dict)


@given(values)
def test_json_values_are_counted_as_a_parser_would(value):
    def count(item):
        inner = [*item, *item.values()] if isinstance(item, dict) else item if isinstance(item, list) else []
        return 1 + sum(map(count, inner))

    check_json_values(json.dumps(value), "it", 2 * count(value))  # an empty list counts twice
    with pytest.raises(TooLarge):
        check_json_values(json.dumps([value, 0]), "it", count(value))


@pytest.mark.parametrize("model", [Spec, PoolChange, QueueSettings])
@given(data=st.data())
def test_what_a_model_accepts_can_be_stored_and_read_again(model, data):
    try:
        parsed = model.parse(data.draw(documents(list(paths_of(model)))))
    except DequeError:
        return
    assert model.parse(parsed.given()).model_dump() == parsed.model_dump()
    model.model_validate_json(parsed.model_dump_json())


@given(st.lists(st.tuples(st.sampled_from(sorted(SBATCH.takes)), st.sampled_from("= "), words), max_size=3))
def test_sbatch_lines(options):
    script = "".join(f"#SBATCH --{name}{joint}{value}\n" for name, joint, value in options)
    try:
        spec = Directives(script, "a.sh", {}, queues=["a"], pools=["gpu"]).spec
    except DequeError as refusal:
        assert refusal.message.startswith("a.sh, line ")  # noqa: PT017
    else:
        Spec.parse(spec)


def read_job_file(text):
    try:
        spec, _ = read_spec_file(Spec, text, "t.yaml")
    except DequeError as refusal:
        assert refusal.message.startswith("t.yaml")  # noqa: PT017
    else:
        Spec.model_validate_json(spec.model_dump_json())


@given(damaged(EVERYTHING, words | st.just("\ud800")) | texts(*MARKS, *WORDS, "? ", "!!set ", "---\n", most=12))
def test_damaged_yaml(text):
    read_job_file(text)


THEIRS = [*determined._RENAMED, ("resources",), ("environment",), ("work_dir",), ("bind_mounts", "propagation")]
THEIRS += [("environment", key, device) for key in ("image", "environment_variables") for device in ("cpu", "cuda")]


@given(documents(THEIRS) | documents([*THEIRS, *paths_of(Spec)]))
def test_job_files_in_both_dialects(document):
    read_job_file(yaml.safe_dump(document))


@given(st.dictionaries(st.sampled_from(WORDS), words.filter(lambda word: "\0" not in word), min_size=1))
@example({"a": "\x85", "b": "one\n\xa0two:\xa0"})
def test_yaml_that_we_write_reads_back_the_same(document):
    assert read_yaml(write_yaml(document), "t.yaml", is_typed=lambda _: True).data == document


@given(documents([("dependencies",), ("dependencies", "pip"), ("channels",), ("variables",), ("name",)]))
def test_conda_files(document):
    try:
        _, text, _ = read_definition(yaml.safe_dump({"dependencies": ["a"]} | document), "e.yml")
    except DequeError:
        return
    assert all(isinstance(value, str) for value in conda_variables(text).values())


@st.composite
def notebooks(draw):
    """Of each version, with anything in one or two places."""
    old = {"metadata": {}, "nbformat_minor": 0, "worksheets": [{"cells": [{"cell_type": "code", "input": "1"}]}]}
    new = json.loads(notebook_text(("a = 1", "parameters"), "2"))
    new["metadata"]["deque"] = {"template": "a"}
    new["cells"][0]["id"], new["cells"][1]["id"] = "ab"
    content = json.loads(json.dumps(draw(st.sampled_from([new, new, old | {"nbformat": draw(st.integers(1, 3))}]))))

    def places(item):
        for key in list(item) if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ():
            yield item, key
            yield from places(item[key])

    for parent, key in draw(st.lists(st.sampled_from(list(places(content))), min_size=1, max_size=2)):
        parent[key] = draw(values | st.just("\ud800"))
    return json.dumps(content)


@given(notebooks())
@example('{"nbformat": 3, "nbformat_minor": "0", "metadata": {}, "worksheets": []}')
@example(notebook_text("\ud800"))
@pytest.mark.filterwarnings("ignore")  # nbformat's, about what it mends
def test_notebooks(text):
    assert isinstance(notebook.template_of(text), str | None)
    try:
        content = notebook.read_notebook(text, "a.ipynb")
    except DequeError:
        return
    assert notebook.kernel_name(content)
    json.dumps(content, ensure_ascii=False, allow_nan=False).encode()
    parameters_of(content)
    assert notebook.tagged_cell(notebook.with_parameters(content, {"a": 2}), notebook.INJECTED_TAG) is not None
    assert notebook.template_of(json.dumps(notebook.starter_for("t", json.dumps(content))))


ends = st.sampled_from([*NUMBERS, "1e308", "-1e308", "1e-320", "1.7976931348623157e308"])
drawn = st.builds("{}({},{})".format, st.sampled_from(["uniform", "loguniform", "randint", "x"]), ends, ends)
axes = values | drawn | st.builds("{}..{}".format, ends, ends)


@given(st.dictionaries(st.sampled_from("abc"), axes, min_size=1), st.none() | st.integers(1, 5))
def test_sweeps(sweep, samples):
    try:
        found = points(sweep, samples, 0)
    except DequeError:
        return
    assert 0 < len(found) <= (samples or 10_000)
    assert all(point.keys() == sweep.keys() for point in found)
    json.dumps(found, allow_nan=False)


@given(damaged("submit_s,gpus,run_s,user\n0,1,60,ada\n1.5,8,3600,bob\n", words))
def test_traces(text):
    try:
        rows = read_trace(text, "t.csv")
    except DequeError:
        return
    assert all(min(row.submit_s, row.gpus, row.run_s) >= 0 for row in rows)


# Not even a broken guard could take these beyond the test's own folder.
names = texts("a", "a/", "./", "../out/", "\0", "é" * 150, most=4)


def stays_inside(receive):
    with tempfile.TemporaryDirectory() as folder:
        for name in ("in", "out"):
            os.mkdir(f"{folder}/{name}")
        with suppress(ValueError, OSError):
            receive(Path(folder))
        assert (set(os.listdir(folder)) - {"archive"}, os.listdir(f"{folder}/out")) == ({"in", "out"}, [])


@st.composite
def tar_members(draw):
    member = tarfile.TarInfo(draw(names))
    member.type, member.linkname = draw(st.sampled_from([bytes([kind]) for kind in b"0025137LKSxg"])), draw(names)
    member.size = draw(st.sampled_from([0, 1, 512, 2**32]))
    keys = ["size", "mtime", "path", "hdrcharset", "GNU.sparse.map", "GNU.sparse.size", "GNU.sparse.major"]
    member.pax_headers = draw(st.dictionaries(st.sampled_from(keys), st.sampled_from([*NUMBERS, "-1536"]), max_size=2))
    return member.tobuf() + draw(st.sampled_from([b"", b"1" * 512]))


@given(st.lists(tar_members(), max_size=4), st.sampled_from([b"", b"x", bytes(1024)]))
def test_snapshots(members, end):
    def receive(folder):
        (folder / "archive").write_bytes(b"".join(members) + end)
        unpack(folder / "archive", folder / "in")

    stays_inside(receive)


numbers = st.integers(-1, 3) | st.just(2**99) | values
digests = st.sampled_from(["", "../out/x", hashlib.sha256(b"").hexdigest()])
kinds = st.sampled_from(["file", "link", "folder", "device"])
entries = st.tuples(names, kinds, st.just(0o755) | numbers, st.just(0) | numbers, st.just(0), digests, names, names)


@given(st.lists(entries | values, max_size=4), st.lists(st.tuples(digests, numbers, st.just(0)), max_size=2))
def test_streams_of_outputs(rows, files):
    lines = [*rows, [], *(line for head in files for line in (head, {})), []]
    stream = io.BytesIO("".join(f"{json.dumps(line)}\n" for line in lines).encode())
    stays_inside(lambda folder: Intake(str(folder / "in"), read_tree(stream), {}, Digests()).run("t", lambda _: stream))
