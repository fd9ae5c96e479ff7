"""Takes to a node what a task starts with: its code, its earlier output, and its predecessors' files."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO

from jupyter_deque.backends.folders import Calls, Folder, Send, confirm
from jupyter_deque.backends.inheritance import Bequest, beside_the_code, combine, disputed, rebased
from jupyter_deque.backends.staging import Predecessor, Staging, Start
from jupyter_deque.content.listing import Listing, Written, in_words, shown
from jupyter_deque.content.matching import is_code
from jupyter_deque.content.store import encode_tree
from jupyter_deque.content.transfer import Want, send_files
from jupyter_deque.content.tree import Entry, Problems, Tree, is_within
from jupyter_deque.model.errors import Conflict, DequeError, NotFound
from jupyter_deque.model.source_files import is_source
from jupyter_deque.model.text import listing
from jupyter_deque.node.accounts import as_owner_of
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.lay_out import Plan

CLOCK_SLACK_S = 1
"""Between the controller's clock and a disk's."""
ROUNDING_S = 0.002
"""A job's times are stored in whole milliseconds."""


class Delivery:
    """Each step can be repeated. `say` adds a line to the job's log."""

    def __init__(self, calls: Calls, staging: Staging, there: Folder, label: str, say: Callable[[str], None]) -> None:
        self._calls = calls
        self._staging = staging
        self._there = there
        self._label = label
        self._say = say

    def run(self, predecessors: list[Predecessor]) -> None:
        for key in self._staging.keys:
            self._put_root(key)
        if self._staging.data:
            self._staging.data.run(self._calls, self._there)
        if not (start := self._staging.start) or not (start.earlier_output or predecessors):
            return
        files = self._there.files
        code = self._code(start.code or next((one.code for one in predecessors if one.code), None))
        is_named = files.output == self._staging.named_output
        self._calls.prepare(self._there, files.scratch, *([] if is_named else [files.output]))
        if start.earlier_output:
            self._seed(start.earlier_output)
        inherited, deleted = self._inherit(start, predecessors, code)
        old = start.earlier_in_place
        if not start.in_place:
            plan = Plan(inherited, tuple(deleted), self._earlier_work(start, code), old.output if old else None)
            with self._calls.call(self._there, "put_plan", files=files) as stream:
                confirm(stream)
                plan.send(stream)
                confirm(stream)
        elif old and old.output not in ("", files.output):
            window = {"since": old.since - CLOCK_SLACK_S, "until": old.until + CLOCK_SLACK_S}
            where = {"root": start.root, "old": old.output, "new": files.output}
            with self._calls.call(self._there, "redirect_links", **where, **window) as stream:
                confirm(stream)

    def _put_root(self, key: str) -> None:
        store = self._staging.store

        def entries() -> list[Entry]:
            with as_owner_of(store.folder):
                return store.held_by(key)

        def send(wants: list[Want], stream: IO[bytes]) -> None:
            with as_owner_of(store.folder):
                send_files(stream, wants)

        kind = store.kind(key) or "file"
        _require(self._calls.put_content(self._there, self._staging.store_there, key, kind, entries, send))

    def _code(self, key: str | None) -> Tree | None:
        """None where the names in it are not known."""
        store = self._staging.store
        if not key or store.kind(key) != "tree":
            return None
        with as_owner_of(store.folder):
            return store.tree(key)

    # The earlier output

    def _seed(self, earlier: Folder) -> None:
        kept = self._staging.kept()
        lasting = self._there if self._staging.stays_there else kept
        if not self._staging.stays_there:
            self._calls.prepare(kept, kept.files.output, kept.files.scratch)
        if earlier.files.output != lasting.files.output:
            self._copy(earlier, lasting)
        if not self._staging.stays_there:
            self._copy(kept, self._there, is_seed=True)

    def _copy(self, source: Folder, sink: Folder, *, is_seed: bool = False) -> None:
        try:
            found = self._calls.listing(source)
        except NotFound:
            if source.files.scratch:  # it is Deque's own, and nothing has come back to it
                return
            raise NotFound(f"the earlier output, {shown(source.files.output)}, is gone") from None
        _require(found.problems)
        send = self._calls.sender(source)
        _require(self._calls.put_folder(sink, found.tree, send, label=self._label, is_seed=is_seed)[0])

    def _earlier_work(self, start: Start, code: Tree | None) -> Written:
        written = start.earlier_work.written() if start.earlier_work else {}
        if not start.has_new_code:
            return written
        return {name: stored for name, stored in written.items() if stored and not _is_source(name, start, code)}

    # Its predecessors' files

    def _inherit(
        self, start: Start, predecessors: list[Predecessor], code: Tree | None
    ) -> tuple[str | None, list[str]]:
        """The key of their tree in the node's store, and what they deleted."""
        in_place = [one.ran for one in predecessors if not one.home]
        bequests = [self._bequest(start, number, one, code, in_place) for number, one in enumerate(predecessors)]
        if start.step_inputs and (names := disputed(bequests)):  # it has each one's own, under $DEQUE_INPUTS
            self._say(
                f"Earlier jobs each wrote their own {listing(map(shown, sorted(names)), 5)} beside the code, "
                "so none is in its folder. Each is in that job's output, under work/."
            )
            kept = ({name: e for name, e in one.files.items() if not is_within(name, names)} for one in bequests)
            bequests = [one._replace(files=files) for one, files in zip(bequests, kept, strict=True)]
        tree, deleted, withheld = combine(bequests, lambda name: _stays(name, start, code))
        if withheld:
            self._say(f"It keeps its own source, though an earlier job wrote: {listing(map(shown, withheld), 5)}.")
        key, encoded = encode_tree(tree)
        send = self._calls.sender_of_several([one.files for one in predecessors], lambda _: encoded)
        if start.in_place and tree:
            self._bring_home(start, tree, send, max(one.ran[1] for one in predecessors if one.home))
        if start.in_place or not (tree or deleted):
            return None, []
        entries = [Entry("file", size=len(encoded), digest=key), *(entry for entry in tree.values() if entry.digest)]
        lost = self._calls.put_content(self._there, self._staging.store_there, key, "tree", lambda: entries, send)
        _require({name: lost[entry.digest] for name, entry in tree.items() if entry.digest in lost} or lost)
        return key, deleted

    def _bring_home(self, start: Start, tree: Tree, send: Send, written_at: float) -> None:
        """For a task that runs in the submitter's folder. What is there already is kept under a second name."""
        folder = Folder(self._there.open_file_server, self._there.account, JobFiles(start.root))
        problems, kept_twice = self._calls.put_folder(folder, tree, send, label=self._label, written_at=written_at)
        _require(problems)
        if kept_twice:
            self._say(f"An earlier job wrote files that its folder has too. {second_names(kept_twice)}")

    def _bequest(
        self, start: Start, number: int, one: Predecessor, code: Tree | None, in_place: list[tuple[float, float]]
    ) -> Bequest:
        files: dict[str, Entry | None] = {}
        if one.home and (written := one.home.written()):
            found = self._read(one, lambda: self._calls.listing(one.files, {s for s in written.values() if s}))
            if gone := sorted(name for name, stored in written.items() if stored and stored not in found.tree):
                self._say(
                    f"Job {one.job} wrote these, but its output no longer has them: {listing(map(shown, gone), 5)}."
                )
            files = rebased(beside_the_code(found.tree, written), one.root, start.root)
        elif not one.home:
            files = dict(self._written_in_place(start, one, code or {}))
        if code and not start.in_place and not start.is_checkout:
            # What another predecessor wrote in the user's folder is a rival, not the user's correction.
            saved = {
                name: code[name]
                for name in files.keys() & code.keys()
                if not any(since <= code[name].modified_ns / 1e9 <= until + ROUNDING_S for since, until in in_place)
            }
            files = self._without_corrected(start, one, files, saved)
        numbered = {name: entry and entry._replace(place=f"{number} {entry.place}") for name, entry in files.items()}
        return Bequest(one.job, one.bit, one.follows, numbered)

    def _without_corrected(
        self, start: Start, one: Predecessor, files: dict[str, Entry | None], code: Tree
    ) -> dict[str, Entry | None]:
        """A file that the user has saved since that job's end is no stale copy."""
        corrected = {
            name
            for name in files.keys() & code.keys()
            if code[name].modified_ns > one.ran[1] * 1e9
            and not code[name].holds_the_same(files[name])
            and not _stays(name, start, code)
        }
        if corrected:
            names = listing(map(shown, sorted(corrected)), 5)
            self._say(f"It keeps its own, which were saved after job {one.job} had written them: {names}.")
        return {name: entry for name, entry in files.items() if not is_within(name, corrected)}

    def _written_in_place(self, start: Start, one: Predecessor, code: Tree) -> Tree:
        since, until = one.ran
        window = {"since": since - CLOCK_SLACK_S, "until": until + CLOCK_SLACK_S, "hidden": not start.is_a_home}
        found = Listing({}, Problems(), {}, None)
        with suppress(*[DequeError] if one.is_optional else []):
            ask = partial(self._calls.ask_for_listing, one.files, "list_changed", jobs=one.jobs, **window)
            found = self._read(one, ask)
        left_out = {name for name, entry in code.items() if entry.target.rstrip("/") == os.path.join(start.root, name)}
        linked = left_out if start.sees_root and not start.in_place else set()

        def is_news(name: str, entry: Entry) -> bool:
            """What the snapshot has too counts only as a claim against other jobs, and only if it is surely its own."""
            if entry.kind == "folder":
                return True
            if _is_source(name, start, code) and name not in (found.written or {}):
                return False  # the user's edit
            if start.in_place or entry.holds_the_same(code.get(name)):
                return entry.modified_ns >= since * 1e9
            return True

        return {name: one for name, one in found.tree.items() if not is_within(name, linked) and is_news(name, one)}

    def _read(self, one: Predecessor, read: Callable[[], Listing]) -> Listing:
        try:
            _require((found := read()).problems)
        except DequeError as error:
            raise Conflict(f"what job {one.job} wrote beside its code can't be had: {error}") from None
        return found


def second_names(kept_twice: dict[str, str]) -> str:
    return f"The other of each is kept as: {listing(map(shown, sorted(kept_twice.values())), 5)}."


def _is_source(name: str, start: Start, code: Tree | None) -> bool:
    """A new file replaces nothing, whatever its suffix."""
    entry = Entry("file") if code is None else code.get(name)
    return entry is not None and entry.kind != "folder" and is_source(name, entry.size, start.also_source)


def _stays(name: str, start: Start, code: Tree | None) -> bool:
    """No job's file replaces the main file, git's own, or code in the user's folder."""
    is_kept = name == start.main_file or name.startswith(".git/") or (start.in_place and is_code(name))
    return is_kept and _is_source(name, start, code)


def _require(problems: Problems) -> None:
    if problems:
        raise Conflict(in_words(problems))
