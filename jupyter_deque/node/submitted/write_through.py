"""A replica runs for weeks and beside others, so what it writes among copies can't wait for its end to come home."""

import os
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from jupyter_deque.content.checkout import check_out, linked
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.merge import second_name
from jupyter_deque.content.scan import INCOMING, look_up, scan, with_digests
from jupyter_deque.content.tree import Entry
from jupyter_deque.node.submitted.held import PAUSE_S, RESTS_PER_LOOK
from jupyter_deque.node.submitted.mirror import Mirror, children, status_of
from jupyter_deque.payload.site.deque_submitted import is_state, mark_state, say

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode


class WriteThrough:
    """The last writer wins, as in the folder itself."""

    def __init__(self, mirror: Mirror, code: "FrozenCode", source: Collection[str]) -> None:
        """The `source` comes home only at the end."""
        self._mirror, self._source = mirror, source
        self._store, self._root = code["store"], code["marks_root"]
        self._at_home = {path: status_of(path) for path in self._files()}
        """How each of the mirror's files was there when we last saw to it."""

    def _files(self) -> dict[str, Entry]:
        def is_wanted(name: str, status: os.stat_result) -> bool:
            is_data = stat.S_ISREG(status.st_mode) and f"/{name}" not in self._source
            return is_data or (stat.S_ISDIR(status.st_mode) and not name.endswith("__pycache__"))

        return {f"/{name}": one for name, one in scan(self._mirror.top, {}, is_wanted).items() if one.kind == "file"}

    def look(self) -> None:
        for path in self._mirror.repeat_moves():
            mark_state(self._store, self._root, path)
        files, sent = self._files(), []
        for path, entry in files.items():
            with suppress(OSError):  # it is tried again, and at the end the log says why it can't come home
                if not self._mirror.is_as_made(path):
                    self._send(path, entry)
                    sent.append(path)
                elif status_of(path) != self._at_home.get(path) and self._is_shared(path):
                    self._link(path)
        for path in self._at_home.keys() - files.keys():
            del self._at_home[path]
            # Only a draft that was renamed goes. Otherwise whoever removed the mirror would remove the user's files.
            if not os.path.lexists(self._mirror.top + path) and self._mirror.was_renamed(path, sent):
                os.unlink(path)
        for path in (path for folder in self._mirror.folders if self._mirror.has_links for path in children(folder)):
            if not os.path.lexists(self._mirror.top + path) and path not in self._source and self._is_shared(path):
                os.symlink(path, self._mirror.top + path)

    def _is_shared(self, path: str) -> bool:
        """Whether another replica may have written it."""
        return self._mirror.has_links and is_state(self._store, self._root, path)

    def _send(self, path: str, entry: Entry) -> None:
        sent = status_of(entry.place)
        mark_state(self._store, self._root, path)
        if status_of(path) != sent:  # or they are one file already
            folder, name = os.path.split(os.path.realpath(path))
            os.makedirs(folder, exist_ok=True)
            if self._mirror.must_be_kept(path):
                for other in with_digests(look_up(folder, [name]), Digests(), {}).values():
                    check_out(folder, {second_name(name, other): other}, linked, Digests())
                    say(f"It replaces {path}. The one that was there is kept as {second_name(name, other)}.")
            check_out(folder, {name: entry}, linked, Digests(), synced=False)
        self._at_home[path] = status_of(path)  # first, since saving the note takes time
        self._mirror.note_sent(path, sent)

    def _link(self, path: str) -> None:
        os.symlink(path, draft := f"{self._mirror.top}/{INCOMING}-{os.urandom(6).hex()}")
        os.replace(draft, self._mirror.top + path)
        self._at_home.pop(path, None)


def start_in_child(make: Callable[[], WriteThrough]) -> int:
    """The child sees no later mount of ours. It begins once a byte is written to the returned descriptor."""
    replica, (gate, closer) = os.getpid(), os.pipe()
    if os.fork():
        os.close(gate)
        return closer
    try:
        os.close(closer)
        through = make() if os.read(gate, 1) else None
        while through and os.getppid() == replica:
            began = time.monotonic()
            with suppress(OSError):
                through.look()
            time.sleep(min(1, max(PAUSE_S, (time.monotonic() - began) * RESTS_PER_LOOK)))
    finally:
        os._exit(0)
