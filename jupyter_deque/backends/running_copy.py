"""Copies a task's files to the controller while it runs, so that a retry can go on after its node is lost."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from jupyter_deque.backends.folders import Calls, Folder, with_calls
from jupyter_deque.backends.staging import Staging
from jupyter_deque.content.disk import open_plain, replacing, why
from jupyter_deque.content.listing import in_words, read_names, send_names
from jupyter_deque.content.tree import Entry, Problems, Tree, is_within, with_parents
from jupyter_deque.model.errors import Conflict, DequeError
from jupyter_deque.node.folders import make_passable
from jupyter_deque.node.unfinished import OPEN, RECENT
from jupyter_deque.protocol.tasks import Order
from jupyter_deque.transport.background import spawn, wait_at_most

EVERY_S, WHILE_UNCHANGED_S = 10, 30
PATIENCE_S = {RECENT: 60, OPEN: 600}
"""How long the copy waits for a task to stop writing, since a checkpoint may be many files."""
PAUSE_FACTOR = 10
"""Each round reads all that the task has written, so a long one is followed by a long pause."""
RETRY_S = 0.5
FAILURES_WORTH_SAYING = 5
"""Files that change under a round fail it, which the next one mends."""


class RunningCopy:
    def __init__(self, order: Order, staging: Staging, there: Folder, say: Callable[[str], None]) -> None:
        assert staging.home
        self._order = order
        self._staging = staging
        self._home = staging.home
        self._there = there
        self._say = say
        self._names_file = str(staging.home.path / f"copied-{order.attempt}-{order.rank}")
        self._task: asyncio.Task[None] | None = None
        self._is_due = asyncio.Event()
        self._is_over = False
        self._copied: Tree = {}
        self._gone: set[str] = set()
        self._writing_since: float | None = None

    def start(self) -> None:
        self._task = self._task or spawn(self._keep_copying())

    def copy_soon(self) -> None:
        self._is_due.set()

    async def finish(self) -> None:
        """Lets a round end, which would otherwise write beside the last transfer."""
        self._is_over = True
        self._is_due.set()
        if self._task:
            await asyncio.wait([self._task])

    def close(self) -> None:
        if self._task:
            self._task.cancel()
            self._task = None

    async def _keep_copying(self) -> None:
        failures = 0
        await wait_at_most(self._is_due, EVERY_S)
        while not self._is_over:
            self._is_due.clear()
            began_at, every_s = time.monotonic(), EVERY_S
            try:
                if self._staging.saves:
                    await with_calls(self._copy_save)
                elif not await with_calls(self._copy_whole_files):
                    every_s = WHILE_UNCHANGED_S
                failures = 0
            except ConnectionError:
                failures = max(failures, 1)
            except (OSError, DequeError, ValueError, KeyError, TypeError) as error:
                failures += 1
                if failures == FAILURES_WORTH_SAYING:
                    self._say(f"Its latest files would not outlast its node, as they can't be copied: {why(error)}.")
            is_worth_a_retry = 0 < failures < FAILURES_WORTH_SAYING
            pause_s = RETRY_S if is_worth_a_retry else max(every_s, PAUSE_FACTOR * (time.monotonic() - began_at))
            await wait_at_most(self._is_due, pause_s)

    def _copy_whole_files(self, calls: Calls) -> bool:
        """Whether the task has changed any. A file that is being written stays here as it was."""
        found = calls.ask_for_listing(self._there, "list_unfinished")
        if found.tree == self._copied and not self._gone:
            return False
        self._writing_since = self._writing_since or time.monotonic()
        if any(time.monotonic() < self._writing_since + PATIENCE_S.get(state, 0) for state in found.problems.values()):
            return True
        kept = self._staging.kept()
        calls.prepare(kept, kept.files.output, kept.files.scratch)
        here = calls.listing(kept).tree
        base, unsure = self._base(found.seed, here), {name for name, state in found.problems.items() if state != RECENT}

        def is_due(name: str, entry: Entry) -> bool:
            before = base.get(name)
            is_another_ranks = name in here and not here[name].holds_the_same(before)  # the end keeps both
            return name not in unsure and not is_another_ranks and not entry.is_unchanged_from(before)

        due = with_parents({name: entry for name, entry in found.tree.items() if is_due(name, entry)}, found.tree)
        # What was deleted goes a round later, since a task may delete one checkpoint before it writes the next.
        gone = {name for name in (base.keys() & here.keys()) - found.tree.keys() if not is_within(name, unsure)}
        replaced = {name: base[name] for name in (due.keys() | (gone & self._gone)) & base.keys()}
        self._note_names(due, base)
        lost = calls.put_folder(kept, due, calls.sender(self._there), label=self._order.key, base=replaced)[0]
        if found.written is not None:
            at_hand = {""} | here.keys() | (due.keys() - lost.keys())
            written = {name: place for name, place in found.written.items() if place in at_hand}
            self._home.note_written(self._order.attempt, self._order.rank, written)
        if lost:
            raise Conflict(in_words(lost))
        self._copied = {name: entry for name, entry in found.tree.items() if name not in unsure}
        self._gone, self._writing_since = gone - self._gone, None
        return True

    def _copy_save(self, calls: Calls) -> None:
        """The manifest comes last, and nothing goes before it has, so the save here is always a whole one."""
        assert self._staging.saves
        manifest, notebook = self._staging.saves
        before = calls.ask_for_listing(self._there, "list_so_far", paths=[manifest]).tree.get(manifest)
        found = calls.ask_for_listing(self._there, "list_so_far", paths=[])
        tree = {name: entry for name, entry in found.tree.items() if not name.startswith(f".{notebook}.")}
        kept = self._staging.kept()
        calls.prepare(kept, kept.files.output, kept.files.scratch)
        base = self.base(calls, found.seed)
        self._note_names(tree, base)

        def put(part: Tree, replaced: Tree) -> Problems:
            lost = calls.put_folder(kept, part, calls.sender(self._there), label=self._order.key, base=replaced)[0]
            return {name: reason for name, reason in lost.items() if name != notebook}  # which is always changing

        files = {name: entry for name, entry in tree.items() if name != manifest}
        if problems := put(files, {name: base[name] for name in files.keys() & base.keys()}) | found.problems:
            raise Conflict(in_words(problems))
        if found.written is not None:
            self._home.note_written(self._order.attempt, self._order.rank, found.written)
        if manifest in tree and not tree[manifest].holds_the_same(before):
            raise Conflict("it saves faster than its files can be listed")
        rest = {name: entry for name, entry in tree.items() if name != notebook}
        if problems := put(rest, {name: entry for name, entry in base.items() if name != notebook}):
            raise Conflict(in_words(problems))

    def base(self, calls: Calls, seed: Tree) -> Tree:
        """What the task's files replace here: those that it was given, and its own earlier versions."""
        return self._base(seed, calls.listing(self._staging.kept()).tree) if self._names() else seed

    def _base(self, seed: Tree, here: Tree) -> Tree:
        names = self._names()
        return seed | {name: entry for name, entry in here.items() if _mark(entry) in names.get(name, "").split()}

    def _names(self) -> dict[str, str]:
        """Each with the marks of its latest two versions, which tell them from another rank's."""
        with suppress(FileNotFoundError), open_plain(self._names_file) as file:
            return read_names(file)
        return {}

    def _note_names(self, tree: Tree, base: Tree) -> None:
        """Before they come, so that no crash can make them pass for somebody else's."""
        names = self._names()
        new = {name: f"{_mark(base.get(name, entry))} {_mark(entry)}" for name, entry in tree.items()}
        if names | new != names:
            make_passable(self._home.path)
            with replacing(self._names_file, synced=True) as file:
                send_names(file, names | new)


def _mark(entry: Entry) -> str:
    return entry.digest[:16] or entry.kind
