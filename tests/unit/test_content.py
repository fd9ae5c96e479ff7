"""The content store: merging, transfers, the cache of digests, and collecting."""

import hashlib
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_deque.content import digests as digests_module
from jupyter_deque.content import disk
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.intake import Intake
from jupyter_deque.content.scan import scan, with_digests, with_inner_links
from jupyter_deque.content.store import ContentStore, encode_tree
from jupyter_deque.content.transfer import CHANGED, end_files, send_files
from jupyter_deque.content.tree import Entry, read_tree, select, send_tree


def lay_out(folder, files):
    """A text that starts with > is a link. Later files are newer."""
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(text[1:]) if text.startswith(">") else path.write_text(text)
        lay_out.time = getattr(lay_out, "time", 10**9) + 1
        os.utime(path, (lay_out.time, lay_out.time), follow_symlinks=False)
    return folder


def tree_of(folder):
    return with_digests(scan(str(folder), {}), Digests(), {})


def contents(folder):
    return {
        name: f">{entry.target}" if entry.target else (folder / name).read_text()
        for name, entry in scan(str(folder), {}).items()
        if entry.kind != "folder"
    }


def stream_of(wants):
    send_files(stream := io.BytesIO(), wants)
    end_files(stream)
    return io.BytesIO(stream.getvalue())


def take_in(ours, theirs, base=None, ask=stream_of):
    return Intake(str(ours), tree_of(theirs), tree_of(base) if base else {}, Digests()).run("test", ask)


def second(stem, text, suffix=""):
    return f"{stem}.{hashlib.sha256(text.encode()).hexdigest()[:8]}{suffix}"


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        pytest.param({"a": "1"}, {"a": "1"}, {"a": "2"}, {"a": "2"}, id="their change"),
        pytest.param({"a": "1"}, {"a": "2"}, {"a": "1"}, {"a": "2"}, id="our change"),
        pytest.param({"d/a": "1"}, {"d/a": "1"}, {}, {}, id="their removal"),
        pytest.param({"a": "1"}, {"a": "2"}, {}, {"a": "2"}, id="their removal of what we changed"),
        pytest.param({"d/a": "1"}, {"d/a": "1", "d/b": "2"}, {}, {"d/b": "2"}, id="of a folder that we added to"),
        pytest.param({}, {"a.pt": "1"}, {"a.pt": "2"}, {"a.pt": "2", second("a", "1", ".pt"): "1"}, id="both wrote"),
        pytest.param({"a": "1"}, {"a": "1"}, {"a/b": "2"}, {"a/b": "2"}, id="a file becomes a folder"),
        pytest.param({"a/b": "1"}, {"a/b": "1"}, {"a": ">c"}, {"a": ">c"}, id="a folder becomes a link"),
        pytest.param({}, {"a/b": "1"}, {"a": "2"}, {"a/b": "1", second("a", "2"): "2"}, id="our folder keeps its name"),
        pytest.param({}, {"a": "1"}, {"a/b": "2"}, {"a/b": "2", second("a", "1"): "1"}, id="and so does theirs"),
        pytest.param({}, {}, {"a": "1", "b": "1"}, {"a": "1", "b": "1"}, id="equal files"),
    ],
)
def test_a_merge_loses_nothing_and_can_be_repeated(tmp_path, base, ours, theirs, merged):
    base, ours, theirs = (
        lay_out(tmp_path / name, files) for name, files in zip("bot", (base, ours, theirs), strict=True)
    )
    for _ in range(2):
        assert take_in(ours, theirs, base)[1] == {}
        assert contents(ours) == merged
    assert not [name for name in os.listdir(ours) if name.startswith(".deque")]


folders = st.dictionaries(st.sampled_from(["a", "b", "c"]), st.sampled_from(["1", "2", ">a", {"a": "1"}, {"b": "3"}]))


def flat(files):
    inner = {f"{name}/{a}": b for name, part in files.items() if isinstance(part, dict) for a, b in part.items()}
    return inner | {name: text for name, text in files.items() if isinstance(text, str)}


@settings(max_examples=60)
@given(folders.map(flat), folders.map(flat), folders.map(flat))
def test_whatever_either_side_wrote_is_there_after_a_merge(tmp_path_factory, base, ours, theirs):
    top = tmp_path_factory.mktemp("merge")
    take_in(lay_out(top / "o", ours), lay_out(top / "t", theirs), lay_out(top / "b", base))
    written = {text for files in (ours, theirs) for name, text in files.items() if base.get(name) != text}
    assert written <= set(contents(top / "o").values())
    if ours == base:
        assert contents(top / "o") == theirs


def test_a_broken_transfer_changes_nothing_and_the_next_asks_only_for_the_rest(tmp_path):
    ours = lay_out(tmp_path / "ours", {"old": "old", "same": "same"})
    theirs = lay_out(tmp_path / "theirs", {"old": "new", "same": "same", "z": "0123456789"})
    asked = []

    def ask(wants):
        asked.append({os.path.basename(want.place): want.offset for want in wants})
        whole = stream_of(sorted(wants, key=lambda want: want.place)).getvalue()
        return io.BytesIO(whole if asked[1:] else whole[: whole.index(b"456")])

    with pytest.raises(ConnectionError):
        take_in(ours, theirs, ours, ask)
    assert contents(ours) == {"old": "old", "same": "same"}
    take_in(ours, theirs, ours, ask)
    assert (asked, contents(ours)) == ([{"old": 0, "z": 0}, {"z": 4}], contents(theirs))


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda path: path.write_text("wxyz"), CHANGED),
        (lambda path: path.write_text(""), CHANGED),
        (os.unlink, "No such"),
    ],
    ids=["changed", "shrunk", "gone"],
)
def test_a_file_that_does_not_arrive_as_listed_is_named_and_replaces_nothing(tmp_path, spoil, why):
    ours, theirs = lay_out(tmp_path / "ours", {"a": "old"}), lay_out(tmp_path / "theirs", {"a": "abcd", "b": "b"})
    _, problems = take_in(ours, theirs, ours, lambda wants: (spoil(theirs / "a"), stream_of(wants))[1])
    assert (list(problems), why in problems["a"], contents(ours)) == (["a"], True, {"a": "old", "b": "b"})


@pytest.mark.parametrize("number", [3, disk.SYNCED_ONE_BY_ONE + 1])
def test_every_file_is_synced_under_its_own_name_before_a_transfer_is_done(tmp_path, monkeypatch, number):
    ours, theirs = tmp_path / "ours", lay_out(tmp_path / "theirs", {f"d/{n}": str(n) for n in range(number)})
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: synced.add(os.readlink(f"/proc/self/fd/{fd}")) or fsync(fd))
    monkeypatch.setattr(disk, "_sync_disk", lambda _: synced.update(map(str, (ours, *ours.rglob("*")))))
    take_in(ours, theirs)
    assert synced >= set(map(str, (ours, *ours.rglob("*"))))


def test_a_file_is_read_again_only_when_it_may_have_changed(tmp_path, monkeypatch):
    folder, opened, open_plain = lay_out(tmp_path / "f", {"a": "1", "b": "2"}), [], digests_module.open_plain
    monkeypatch.setattr(digests_module, "open_plain", lambda path: opened.append(path) or open_plain(path))

    def read():
        digests = Digests(str(tmp_path / "cache"))
        opened.clear()
        tree = with_digests(scan(str(folder), {}), digests, {})
        digests.save()
        return tree["a"].digest, sorted(map(os.path.basename, opened))

    first, _ = read()
    assert read() == (first, [])
    (tmp_path / "new").write_text("3")
    os.utime(tmp_path / "new", ns=((folder / "a").stat().st_mtime_ns,) * 2)
    (tmp_path / "new").replace(folder / "a")  # of the same size and time
    (folder / "young").write_text("could change again in this instant")
    assert [read() for _ in range(2)] == [
        (hashlib.sha256(b"3").hexdigest(), names) for names in (["a", "young"], ["young"])
    ]


def test_what_no_root_holds_is_collected(tmp_path):
    store, keys = ContentStore(str(tmp_path / "store")), []
    for name in ("one", "two"):
        tree = tree_of(lay_out(tmp_path / name, {"shared": "shared", "own": name}))
        with store.locked():
            store.receive(stream_of(store.wants(tree.values())))
            keys.append(store.add(io.BytesIO(encode_tree(tree)[1])))
            store.add_root(keys[-1], "tree")
    store.collect(keys, idle_for_s=3600)
    assert sorted(store.roots()) == sorted(keys)
    store.collect(keys[:1], idle_for_s=-1)
    assert set(os.listdir(store.folder)) == {"lock", "roots", keys[1], tree["shared"].digest, tree["own"].digest}


@pytest.mark.parametrize(
    ("target", "kept"),
    [
        ("/out/e1", "../e1"),
        ("/out", ".."),
        ("/out/../out/d/x", "x"),
        ("/src/m", "../work/m"),
        ("/output/e1", "/output/e1"),
    ],
)
def test_a_link_to_the_trees_own_files_holds_in_a_copy(target, kept):
    tree = with_inner_links({"d/last": Entry("link", target=target)}, {"/out": "", "/src": "work"})
    assert tree["d/last"].target == kept


def test_links_in_a_circle_are_selected_once(tmp_path):
    assert set(select(tree_of(lay_out(tmp_path, {"a": ">d/b", "d/b": ">../a", "c": ""})), {"a"})) == {"a", "d", "d/b"}


@pytest.mark.parametrize("name", ["../x", "/x", "a/./x", "link/x", "nowhere/x"])
def test_a_tree_that_leads_outside_is_refused(name):
    send_tree(stream := io.BytesIO(), {"a": Entry("folder"), "link": Entry("link", target="/"), name: Entry("folder")})
    with pytest.raises(ValueError, match=r"outside its folder|in no folder"):
        read_tree(io.BytesIO(stream.getvalue()))
