"""Scripts' metadata, fingerprints, lists of packages, and stored code."""

import io
import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_deque.content.store import ContentStore, encode_tree
from jupyter_deque.content.tree import Entry, with_parents
from jupyter_deque.controller.jobs.stored_code import code_of, compare
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.origin import Origin
from jupyter_deque.node.reports import ReportReader
from jupyter_deque.payload import fingerprints
from jupyter_deque.payload.site.deque_software import packages_in
from jupyter_deque.protocol.tasks import Place, Report
from jupyter_deque.submit.own_environments import environment_around, script_environment
from jupyter_deque.submit.shell import Shell
from tests.support import need
from tests.support.notebooks import notebook

BLOCK = '# /// script\n# dependencies = ["six"]\n# ///\n'


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        pytest.param(f"#!/bin/python\n{BLOCK}print()", ["six"], id="plain"),
        pytest.param("\ufeff" + BLOCK.replace("\n", "\r\n"), ["six"], id="from Windows"),
        pytest.param(BLOCK.replace("\n", " \n"), ["six"], id="spaces at the lines' ends"),
        pytest.param(f"{BLOCK}# A comment.\n", ["six"], id="a comment follows"),
        pytest.param(BLOCK.replace("]\n", ']\n#\n# a = """\n# ///\n# """\n'), ["six"], id="the last end counts"),
        pytest.param(BLOCK.removesuffix("# ///\n"), None, id="never closed"),
        pytest.param(BLOCK.replace("script", "scripts"), None, id="another type"),
        pytest.param(BLOCK.replace("dependencies", "tool.a"), None, id="only a tool's settings"),
        pytest.param(f"{BLOCK}\n{BLOCK}", "more than one", id="two"),
        pytest.param(BLOCK.replace("]", ""), "not valid TOML", id="broken"),
        pytest.param(BLOCK.replace('["six"]', '"six"'), "a list of texts", id="no list"),
    ],
)
def test_a_scripts_metadata(tmp_path, text, wanted):
    def read():
        found = script_environment(f"{tmp_path}/t.py", text, Shell(str(tmp_path)))
        return found and found["requirements"]

    if isinstance(wanted, str):
        with pytest.raises(Invalid, match=wanted):
            read()
    else:
        assert read() == wanted


def test_a_kernel_looks_for_its_project_neither_in_the_home_nor_beyond_its_repository(tmp_path):
    for name in (".venv/pyvenv.cfg", ".venv/bin/python", "a/.git", "b/c"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def found(folder, home):
        return environment_around(f"{tmp_path}/{folder}", Shell(variables={"HOME": str(home)}))

    assert found("b", "/home")["path"] == f"{tmp_path}/.venv"
    assert (found("a", "/home"), found("b", tmp_path)) == (None, None)


def test_a_fingerprint_is_of_content_while_that_is_small_and_else_of_times(tmp_path, monkeypatch):
    def taken():
        found = fingerprints.describe(str(tmp_path), fingerprints.files_in(str(tmp_path)))
        return found["method"], found["fingerprint"]

    (tmp_path / "a").write_text("one")
    (tmp_path / "circle").symlink_to(".")
    (tmp_path / "nowhere").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe")
    first = taken()
    os.utime(tmp_path / "a", (1, 1))
    assert taken() == first
    (tmp_path / "a").rename(tmp_path / "b")
    assert taken() != first
    os.truncate(tmp_path / "b", 2**40)
    large = taken()
    os.utime(tmp_path / "b", (2, 2))
    assert (first[0], large[0], taken() != large) == ("content", "times", True)
    os.truncate(tmp_path / "b", 2**30)
    monkeypatch.setattr(fingerprints, "MAX_LISTED_FILES", 1)
    (tmp_path / "a").touch()
    assert taken()[0] == "partial"


def test_packages_are_named_as_an_index_does_and_the_first_on_the_path_counts(tmp_path):
    names = ["a/PyYAML-6.0.dist-info", "a/zope.sql_alchemy-1+cpu.dist-info", "a/old-2-py3.9.egg-info", "a/dev.egg-info"]
    for name in [*names, "b/pyyaml-5.dist-info"]:
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "a/dev.egg-info/PKG-INFO").write_text("Metadata-Version: 2.1\nVersion: 0.3\n")
    found, _ = packages_in([f"{tmp_path}/{folder}" for folder in ("gone", "a", "b")])
    assert found == {"pyyaml": "6.0", "zope-sql-alchemy": "1+cpu", "old": "2", "dev": "0.3"}


def test_a_record_is_not_skipped_with_a_backlog_of_metrics(tmp_path):
    lines = [{"image_digest": "sha256:1"}, *({"metrics": {"step": step}} for step in range(60_000))]
    (tmp_path / "reports").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    report = ReportReader(tmp_path / "reports").update(Report(place=Place("jobs", "1")))
    assert (report.image_digest, report.metrics) == ("sha256:1", {"step": 59_999})


def stored(folder, files, *, for_owner=True):
    """A name that has `secret` in it is a private file's."""
    store, tree = ContentStore(str(folder)), {}
    for name, text in files.items():
        mode = 0o600 if "secret" in name else 0o644
        tree[name] = Entry("file", mode, size=len(text), digest=store.add(io.BytesIO(text.encode())))
    key = store.add(io.BytesIO(encode_tree(with_parents(tree, {}))[1]))
    code = {"key": key, "roots": ["/p", "/q/lib"], "start": {"work_dir": "/p", "python": ""}}
    return code_of(Origin(folder="/p", python="", code=code), store, for_owner=for_owner)


def test_a_reader_gets_no_private_file_and_a_notebook_is_compared_by_its_cells(tmp_path):
    files = {"0/a.ipynb": notebook("x = 1"), "0/secret.yaml": "key: 1", "1/b.py": ""}
    assert list(stored(tmp_path, files)) == [".imported/lib/b.py", "a.ipynb", "secret.yaml"]
    first = stored(tmp_path, files, for_owner=False)
    second = stored(tmp_path, files | {"0/a.ipynb": notebook("x = 2"), "0/secret.yaml": "key: 2"}, for_owner=False)
    assert compare(first, second)[1] == "--- a/a.ipynb\n+++ b/a.ipynb\n@@ -1,2 +1,2 @@\n # %% [code]\n-x = 1\n+x = 2\n"


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "\n", "c\r\n", "d", "same\n" * 8]), max_size=8).map("".join)


@settings(max_examples=30)
@given(start=TEXTS, old=TEXTS, new=TEXTS, end=TEXTS)
def test_git_can_apply_a_diff(tmp_path_factory, start, old, new, end):
    folder, before, after = tmp_path_factory.mktemp("diff"), f"{start}{old}{end}", f"{start}{new}e{end}"
    _, patch, _ = compare(stored(folder, {"0/t.py": before}), stored(folder, {"0/t.py": after, "0/new.py": after}))
    (folder / "t.py").write_bytes(before.encode())
    subprocess.run([need("git"), "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=folder, check=True)
    assert {(folder / name).read_bytes() for name in ("t.py", "new.py")} == {after.encode()}
