"""A node's cache of data sets: what it asks for, what it keeps, and what it mends."""

import io
import os
from pathlib import Path

import pytest

from jupyter_deque.content.store import ContentStore, encode_tree
from jupyter_deque.content.streams import CutShort
from jupyter_deque.content.transfer import end_files, send_files
from jupyter_deque.content.tree import Entry, with_parents
from jupyter_deque.model.dataset_names import PODS, gate_of
from jupyter_deque.model.errors import Conflict
from jupyter_deque.node.accounts import account_of_uid
from jupyter_deque.node.data_cache import Cached, DataCache
from jupyter_deque.node.folders import remove_tree


class Node:
    def __init__(self, folder):
        self.store, self.folder = ContentStore(f"{folder}/store"), f"{folder}/cache"
        os.mkdir(self.store.folder)
        self.cache, self.sent, self.cut_at = DataCache(self.folder), [], None

    def version(self, family, **files):
        tree = {
            f"in/{name}": Entry("file", size=len(text), digest=self.store.add(io.BytesIO(text.encode())))
            for name, text in files.items()
        }
        key = self.store.add(io.BytesIO(encode_tree(with_parents(tree, {}))[1]))
        return Cached(f"{family}-{key[:8]}", key, sum(map(len, files.values())), family)

    def _ask(self, wants):
        stream, paths = io.BytesIO(), [self.store.path(want.digest) for want in wants]
        self.sent += [Path(path).read_text()[w.offset :] for w, path in zip(wants, paths, strict=True) if w.size]
        send_files(stream, [w._replace(place=p, size=os.path.getsize(p)) for w, p in zip(wants, paths, strict=True)])
        end_files(stream)
        return io.BytesIO(stream.getvalue()[: self.cut_at if wants[0].size else None])

    def fetch(self, version, bound=10**6, in_use=(), account="me"):
        """What had to be sent, or None if there was no room."""
        self.sent = []
        if not self.cache.make_room([version], bound, lambda: [one.folder for one in in_use]):
            return None
        self.cache.provide(version, account, account_of_uid(os.geteuid()), self._ask)
        return sorted(self.sent)

    def data(self, version):
        return Path(gate_of(self.folder, version.folder, "me"), "data/in")

    def read(self, version):
        return {path.name: path.read_text() for path in self.data(version).iterdir()}

    def families(self):
        return "".join(sorted(note.parent.name[0] for note in Path(self.folder).glob("*/note")))


@pytest.fixture
def node(tmp_path):
    yield (made := Node(tmp_path))
    remove_tree(made.folder)


@pytest.mark.parametrize("bound", [100, 6], ids=["beside the last", "in its place"])
def test_a_version_comes_once_for_all_accounts_and_of_the_next_only_what_differs(node, bound):
    first, second = node.version("a", x="one", y="two"), node.version("a", x="one", y="new")
    assert (node.fetch(first), node.fetch(first), node.fetch(first, account="you")) == (["one", "two"], [], [])
    assert (node.fetch(second, bound), node.read(second)) == (["new"], {"x": "one", "y": "new"})
    assert node.families() == ("aa" if bound == 100 else "a")
    assert {path.stat().st_mode & 0o222 for path in [node.data(second), *node.data(second).iterdir()]} == {0}


def test_anothers_data_set_lends_nothing_by_its_digest(node):
    node.fetch(node.version("a", x="one"))
    assert node.fetch(node.version("b", x="one")) == ["one"]


def test_the_least_recently_used_goes_first_but_none_that_is_in_use(node):
    a, b, c, d = (node.version(name, x=name * 10) for name in "abcd")
    for age, version in enumerate((a, b)):
        node.fetch(version, 25)
        os.utime(f"{node.folder}/{version.folder}/note", (age, age))
    node.fetch(a, 25)
    assert (node.fetch(c, 25), node.families()) == (["c" * 10], "ac")
    assert (node.fetch(d, 25, in_use=[a, c]), node.families()) == (None, "ac")
    assert (node.fetch(d, 25, in_use=[a]), node.families()) == (["d" * 10], "ad")
    with pytest.raises(Conflict, match="raise `dataset_cache`"):
        node.fetch(b, 9)
    assert node.families() == "ad"


def test_a_broken_transfer_goes_on_from_where_it_was(node):
    version, node.cut_at = node.version("a", x="x" * 10, y="y" * 2**21), 2**20 + 1000
    with pytest.raises(CutShort):
        node.fetch(version, 2**22)
    assert not node.data(version).exists()
    node.cut_at = None
    assert 0 < sum(map(len, node.fetch(version, 2**22))) <= 2**20
    assert node.read(version) == {"x": "x" * 10, "y": "y" * 2**21}


@pytest.mark.parametrize(
    ("spoil", "sent_again"),
    [
        (lambda data: (data / "x").write_text("bad"), ["one"]),
        (lambda data: (data / "x").unlink(), []),
        (lambda data: (data / "z").touch(), []),
    ],
    ids=["written", "deleted", "added"],
)
def test_what_a_job_has_spoilt_reaches_no_other_job(node, spoil, sent_again):
    first, second = node.version("a", x="one", y="two"), node.version("a", x="one")
    node.fetch(first)
    for path in (node.data(first), node.data(first) / "x"):
        path.chmod(0o700)
    spoil(node.data(first))
    assert (node.fetch(second), node.read(second)) == (sent_again, {"x": "one"})
    assert (node.fetch(first), node.read(first)) == ([], {"x": "one", "y": "two"})


def test_a_copy_that_pods_have_mounted_stays_though_the_cluster_changes_its_modes(node):
    node.fetch(version := node.version("a", x="one"), account=PODS)
    gate = Path(gate_of(node.folder, version.folder, PODS))
    (file := gate / "data/in/x").chmod(0o664)
    assert (node.fetch(version, account=PODS), file.stat().st_mode & 0o777) == ([], 0o664)
    assert gate.stat().st_mode & 0o777 == 0o711
    file.write_text("bad")
    assert (node.fetch(version, account=PODS), file.read_text()) == (["one"], "one")


def test_a_damaged_file_is_named_and_not_shown(node):
    version = node.version("a", x="one")
    Path(node.store.path(node.store.tree(version.key)["in/x"].digest)).write_text("bad")
    with pytest.raises(Conflict, match="damaged: in/x"):
        node.fetch(version)
    assert not node.data(version).exists()
