"""Takes a task's code and earlier files to its node, and brings its log and its files back.

Each step can be repeated, so after any break it simply goes on from what has arrived.
"""

import asyncio
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jupyter_deque.backends.delivery import Delivery, second_names
from jupyter_deque.backends.file_client import OpenFileServer, request
from jupyter_deque.backends.folders import Calls, Folder, with_calls
from jupyter_deque.backends.history_copy import HistoryCopy
from jupyter_deque.backends.running_copy import RunningCopy
from jupyter_deque.backends.staging import Staging
from jupyter_deque.backends.step_inputs import deliver_step_inputs
from jupyter_deque.content.disk import replacing, sync, why
from jupyter_deque.content.listing import Listing, in_words, shown
from jupyter_deque.content.tree import beneath
from jupyter_deque.model.errors import Conflict, DequeError, DiskFull, NotFound
from jupyter_deque.model.text import count, listing
from jupyter_deque.model.units import rough_size
from jupyter_deque.node.accounts import acting_as
from jupyter_deque.node.folders import is_for_want_of_space, make_passable, remove_tree, rewrite
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.job_folder import append_to, read_part, size_of
from jupyter_deque.node.keeper.log import TAIL_BYTES, is_crowding
from jupyter_deque.node.task import ended, waits_for_space
from jupyter_deque.protocol.tasks import Order, Report
from jupyter_deque.transport.background import spawn, wait_at_most
from jupyter_deque.transport.streams import CHUNK_BYTES

RETRY_S = 0.5
GIVE_UP_AFTER_S = 600
"""For space on a disk."""
HICCUP_S = 15
"""For any other failure that isn't the connection's."""


class Unreadable(Conflict):
    """All else has come back."""


class Stager:
    def __init__(
        self,
        order: Order,
        staging: Staging,
        log: str | None,
        open_file_server: OpenFileServer,
        on_change: Callable[[], None],
        *,
        node_waits_s: float | None = None,
    ) -> None:
        """`log` is the task's own on its node, unless it writes the job's.

        A node keeps what could not be moved, unless it goes when it has waited for `node_waits_s`.
        """
        self._staging = staging
        self._log = log
        self._open_file_server = open_file_server
        self._on_change = on_change
        self._base_file = staging.log.with_name(f"{staging.log.name}.{order.key}.base")
        self._order = order
        self._node = order.node
        self.node_waits_s = node_waits_s
        self._there = Folder(open_file_server, staging.account, staging.files or JobFiles(""))
        self._running_copy: RunningCopy | None = None
        if (staging.saves or staging.may_lose_disk) and not staging.stays_there and not staging.into:
            self._running_copy = RunningCopy(order, staging, self._there, self.say)
        self._history: HistoryCopy | None = None
        if staging.reports_there and staging.home:
            ours = staging.home.history(order.attempt)
            self._history = HistoryCopy(staging.reports_there, ours, open_file_server, on_change)
        self.report = Report(place=order.place)
        self._heard = self.report
        self._following: asyncio.Task[None] | None = None
        self._collecting: asyncio.Task[None] | None = None
        self._grew = asyncio.Event()
        self._disk_full: Exception | None = None
        self._is_at_tail = False
        self._said: set[str] = set()
        self.stand_in: Callable[[Calls, Folder], Folder] | None = None
        """Gives a copy of the node's files, where its file server can't list them."""
        self.patience_s: float = GIVE_UP_AFTER_S

    # There

    async def deliver(self) -> None:
        """Raises ConnectionError if it should be tried again, and otherwise a DequeError or an OSError."""
        start, notes = self._staging.start, list[str]()
        predecessors = await start.predecessors() if start and start.predecessors else []
        try:
            await with_calls(
                lambda calls: Delivery(calls, self._staging, self._there, self._order.key, notes.append).run(
                    predecessors
                )
            )
            if start and start.step_inputs:
                inputs = await start.step_inputs()
                await with_calls(lambda calls: deliver_step_inputs(calls, inputs, self._there, self._order.key))
        except (ValueError, KeyError, TypeError) as error:
            raise Conflict(why(error)) from None
        for note in notes:
            self.say(note)

    async def keep_delivering(self, is_wanted: Callable[[], bool]) -> bool:
        """Whether all has arrived. If it never can, the report has that as the task's result."""
        place, give_up_at = self._order.place, time.monotonic() + GIVE_UP_AFTER_S
        try:
            while is_wanted():
                try:
                    await self.deliver()
                    return True
                except ConnectionError:
                    await asyncio.sleep(RETRY_S)
                except DiskFull:  # if this job failed at once, so would each next one, until the queue was empty
                    if time.monotonic() > give_up_at:
                        raise
                    self.hear(Report(place=place, note=waits_for_space(self._node)))
                    await asyncio.sleep(4 * RETRY_S)
        except (OSError, DequeError) as error:
            sentence = f"Could not bring its files to {self._node}: {why(error)}."
            self.hear(Report(place=place, result=ended("not_started", sentence)))
        return False

    async def put(self, ours: Path, theirs: str) -> None:
        await with_calls(lambda calls: calls.put_file(self._there, ours, theirs))

    # And back

    async def fetch_output(self) -> None:
        """Returns once the log and all the files are synced where they will stay."""
        if not self._staging.files:
            return
        if self._running_copy:
            await self._running_copy.finish()
        found, kept_twice = await with_calls(self._settle if self._staging.stays_there else self._bring_back)
        written = set((found.written or {}).values())
        if new := [name for name, entry in found.tree.items() if name in written and entry.kind != "folder"]:
            folder = os.path.join(self._staging.into, new[0].partition("/")[0])
            self.say(f"It ran in a copy of its folder. Its output's {folder}/ has the {count(len(new), 'new file')}.")
        if kept_twice:
            self.say(f"Its output had other files of the same names. {second_names(kept_twice)}")
        if found.problems:
            raise Unreadable(in_words(found.problems))

    def _settle(self, calls: Calls) -> tuple[Listing, dict[str, str]]:
        found = calls.ask_for_listing(self._there, "settle")
        self._finish(found)
        return found, {}

    def _bring_back(self, calls: Calls) -> tuple[Listing, dict[str, str]]:
        there = self.stand_in(calls, self._there) if self.stand_in else self._there
        found = calls.listing(there)
        kept = self._staging.kept()
        into = self._staging.into
        tree, base = (beneath(into, found.tree), {}) if into else (found.tree, found.seed)
        calls.prepare(kept, kept.files.output, kept.files.scratch)
        if self._running_copy:
            base = self._running_copy.base(calls, base)
        lost, kept_twice = dict[str, str](), dict[str, str]()
        if tree or base:
            try:
                lost, kept_twice = calls.put_folder(
                    kept, tree, calls.sender(there), label=self._order.key, base={} if found.problems else base
                )
            except DiskFull as error:
                files = sorted((name for name in tree if tree[name].size), key=lambda name: -tree[name].size)
                size = rough_size(sum(entry.size for entry in tree.values()))
                raise DiskFull(f"{listing(map(shown, files), 3)} ({error}: the controller must take {size})") from None
        if into:
            rank = f"-rank-{self._order.rank}" if self._order.rank else ""
            self._copy_log_to(f"{kept.files.output}/{into}{rank}.log")
        self._finish(found)
        if self.stand_in:
            remove_tree(there.files.output)
        return found._replace(problems=found.problems | lost), kept_twice

    def _copy_log_to(self, path: str) -> None:
        with (
            self._staging.log.open("rb") as log,
            acting_as(self._staging.owner()),
            replacing(path, synced=True) as copy,
        ):
            shutil.copyfileobj(log, copy)

    def _finish(self, found: Listing) -> None:
        home = self._staging.home
        assert home
        if found.written is not None and not self._staging.into:
            home.note_written(self._order.attempt, self._order.rank, found.written)
        history = (home.history if self._history else home.reports)(self._order.attempt)
        sync(map(str, (self._staging.log, *([history] if size_of(history) else []), home.path, home.path.parent)))

    def hear(self, report: Report) -> None:
        """Takes the node's word. A result is passed on as `collecting` until all is here."""
        if self._collecting:
            return
        if self._running_copy and report.started_at and not report.result and not self.stand_in:
            self._running_copy.start()
            if self._staging.saves and report.progress != self._heard.progress:
                self._running_copy.copy_soon()  # a cell has begun, so the one before it has been saved
        self._heard = report
        if self._log and not self._following and (report.started_at or report.log_bytes):
            self._following = spawn(self._follow())
        if self._history and report.metrics and not report.result:
            self._history.follow()
        if report.result:
            self._collecting = spawn(self._collect())
        self._publish(collecting=report.result is not None)

    def _publish(self, **changes: object) -> None:
        self.report = self._heard.but(**changes)
        self._on_change()

    def close(self) -> None:
        for task in filter(None, (self._following, self._collecting)):
            task.cancel()
        if self._history:
            self._history.close()
        if self._running_copy:
            self._running_copy.close()

    def forget(self) -> None:
        """The task's end has been stored."""
        self.close()
        with suppress(OSError):
            if self.report.files_left and self._log:  # others may add to the log before the rest of it comes
                rewrite(self._base_file.with_suffix(".sent"), str(self.offset()))
            else:
                self._base_file.with_suffix(".sent").unlink(missing_ok=True)
            self._base_file.unlink()

    def abandon(self, cause: str) -> None:
        """Ends the wait for a silent node. Should that come back, it still has the task's result and files."""
        self.close()
        self._following = self._collecting = None
        self._publish(result=ended("lost", cause), files_left=True)

    def say(self, sentence: str) -> None:
        """Once, though the step that has something to say may be repeated."""
        if sentence in self._said:
            return
        self._said.add(sentence)
        with suppress(OSError):
            offset = self.offset() if self._base_file.exists() else None
            is_fresh = read_part(log := self._staging.log, max(size_of(log) - 1, 0), 1) in (b"", b"\n")
            line = f"[deque] {sentence}\n".encode(errors="replace")
            append_to(log, line if is_fresh else b"\n" + line)
            if offset is not None:
                self._go_on_from(offset)

    def offset(self) -> int:
        """How much of the task's log is here. The file's own size says it, so a crash can't make the two differ."""
        self._note_base()
        return size_of(self._staging.log) - int(self._base_file.read_text() or 0)

    def _note_base(self) -> None:
        if not self._base_file.exists():
            sent = self._base_file.with_suffix(".sent")
            self._go_on_from(int(sent.read_text() or 0) if sent.exists() else 0)

    def _go_on_from(self, offset: int) -> None:
        make_passable(self._base_file.parent)
        rewrite(self._base_file, str(size_of(self._staging.log) - offset))

    def _must_pause(self) -> bool:
        return not self._is_at_tail and is_crowding(self._staging.log)

    async def _follow(self) -> None:
        while True:
            try:
                if not self._must_pause():
                    await self._copy_log()
            except (OSError, DequeError) as error:
                self._disk_full = error if is_for_want_of_space(error) else None
            self._grew.set()
            await asyncio.sleep(RETRY_S)

    async def _copy_log(self) -> None:
        self._note_base()  # on a full disk this fails, and spares the node a call
        with await self._open_file_server() as channel:
            await request(channel, "follow", path=self._log, offset=self.offset())
            while not self._must_pause() and (data := await asyncio.get_running_loop().sock_recv(channel, CHUNK_BYTES)):
                append_to(self._staging.log, data)
                self._grew.set()
                if self._heard.place.kind == "builds":
                    self._on_change()
                await asyncio.sleep(0)

    def _stop_following(self) -> None:
        if self._following:
            self._following.cancel()
            self._following = None

    def _skip_to_tail(self, size: int) -> None:
        self._stop_following()
        if (left_out := size - TAIL_BYTES - self.offset()) > 0:
            self.say(f"{left_out} bytes were left out, for want of disk space. The output ended with:")
            self._go_on_from(size - TAIL_BYTES)
        self._is_at_tail = True

    async def fetch_log(self, size: int) -> None:
        """Raises an OSError if this disk is full."""
        self._disk_full = None
        while self._log and size and self.offset() < size:
            if self._must_pause():
                self._skip_to_tail(size)
            if not self._following or self._following.done():
                self._following = spawn(self._follow())
            self._grew.clear()
            await wait_at_most(self._grew, 5)
            if self._disk_full:
                raise self._disk_full
        self._stop_following()

    async def _fetch_history(self, report: Report) -> None:
        if self._history and report.metrics:
            await self._history.finish()
            if self._history.is_full:
                self.say("The rest of what it reported is left out: its history is too large for the controller.")

    async def _collect(self) -> None:
        report, failing_since = self._heard, None
        while True:
            try:
                await self.fetch_log(report.log_bytes)
                await self._fetch_history(report)
                if report.started_at:
                    await self.fetch_output()
                elif self._staging.stays_there:  # or its copy of the code would pass for the next attempt's
                    with suppress(OSError, DequeError):
                        await with_calls(lambda calls: calls.ask_for_listing(self._there, "settle"))
                break
            except ConnectionError:
                await asyncio.sleep(RETRY_S)
            except (OSError, DequeError, ValueError, KeyError, TypeError) as error:
                failing_since, is_gone = failing_since or time.monotonic(), isinstance(error, NotFound)
                if is_gone or time.monotonic() >= failing_since + self._patience_s(error):
                    is_left = self.node_waits_s is None and not is_gone
                    self._heard = self._heard.but(files_trouble=why(error), files_left=is_left)
                    break
                note = f"Its files could not be saved from {self._node} yet: {why(error)}. Trying again."
                self._publish(collecting=True, note=note)
                await asyncio.sleep(10 * RETRY_S)
        self._publish()

    def _patience_s(self, error: Exception) -> float:
        if self.node_waits_s is not None:
            return self.node_waits_s
        if isinstance(error, DiskFull) or is_for_want_of_space(error):
            return self.patience_s
        return 0 if isinstance(error, Unreadable) else min(self.patience_s, HICCUP_S)
