"""Which of a job's source files to read as they were submitted: those that someone other than the job has changed.

A job's Pythons note what they write and run in a journal that they share. A change counts as the job's own if one of
them made it, or if a program of the job's that was running then may have.
"""

from __future__ import annotations

import io
import json
import os
import time
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

if TYPE_CHECKING or __package__:
    from .deque_commands import Effects
else:  # in a job, where these are top-level modules
    from deque_commands import Effects

CLOCK_SLACK_NS = 10**9
"""Between our clock and a disk's."""
MAX_NOTED_COMMANDS = 2000
STARTED = "DEQUE_CODE_STARTED_NS"
"""When the Python began that started this one, directly or not."""
MAX_MARKS = 10_000
MAX_NEW = 200
plain_open, plain_stat = io.open, os.stat


def beneath(path: str, folder: str) -> str | None:
    return path[len(folder) :] if f"{path}/".startswith(f"{folder}/") else None


def in_real_folder(path: str) -> str:
    folder, name = os.path.split(path)
    try:
        return os.path.join(os.path.realpath(folder), name)
    except OSError:  # the working folder has been deleted
        return path


def read(path: str) -> bytes | None:
    try:
        with plain_open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def read_lines(path: str) -> list[Any]:
    """Those that are whole."""
    values = []
    for line in (read(path) or b"").splitlines():
        try:
            values.append(json.loads(line))
        except ValueError:
            continue
    return values


def add_line(path: str, value: object) -> None:
    try:
        with plain_open(path, "ab", buffering=0) as file:
            file.write(json.dumps(value).encode() + b"\n")
    except OSError:
        pass  # a full disk must not end the job


def fingerprint(path: str) -> str:
    """As `formats.files` has it."""
    try:
        status = plain_stat(path)
    except OSError:
        return "gone"
    return f"{status.st_size}:{status.st_mtime_ns}"


def mark_of(folder: str, kind: str, path: str) -> str:
    return f"{folder}/{kind}-{crc32(os.fsencode(path)):08x}"


def results_mark(store: str, path: str) -> str:
    """Exists for a file that jobs append to. Whatever its suffix, that holds results."""
    return mark_of(store, "results", path)


def write_mark(file: str, data: bytes = b"") -> None:
    try:
        with plain_open(file, "wb") as stream:
            stream.write(data)
    except OSError:
        pass  # a full disk must not end the job


def mark_results(store: str, path: str) -> None:
    write_mark(results_mark(store, path))


def state_folder(root: str) -> str:
    """Has the marks of what services write in a project, for their replicas on other nodes."""
    return f"{root}/__pycache__/deque-state"


def mark_state(store: str, root: str, path: str) -> None:
    mark_results(store, path)
    try:
        os.makedirs(state_folder(root), exist_ok=True)
    except OSError:
        return  # a read-only project
    mark_results(state_folder(root), path)


def is_state(store: str, root: str, path: str) -> bool:
    return any(os.access(results_mark(folder, path), os.F_OK) for folder in (store, state_folder(root)))


def say(sentence: str) -> None:
    os.write(2, os.fsencode(f"[deque] {sentence}\n"))


class Submitted:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self.mirror = os.environ.get("DEQUE_CODE_MIRROR", "")
        self.moved: dict[str, str] = {root: self.mirror + root for root in order["roots"] if self.mirror}
        self.moved.update(order["moved"])
        self._changed_ns = int(order["changed_ns"])
        self._started_ns = int(os.environ.get(STARTED) or time.time_ns())
        self._commands = 0
        self._files: dict[str, str] | None = None
        self._noted: set[tuple[str, str]] = set()
        self._served: set[str] = set(order.get("served", ()))
        self._held = set(map(in_real_folder, order["held"]))
        self._held_names = set(map(os.path.basename, self._held))
        self._marked: set[str] = set()
        self._settings = tuple(order["settings"])
        self._new: set[str] = set()
        self._names: set[str] = set()

    def files(self) -> dict[str, str]:
        """The stored file for each path."""
        if self._files is None:
            store, roots = self._order["store"], self._order["roots"]
            tree = read(f"{store}/{self._order['key']}") or b""
            rows = [row for row in json.loads(b"[%s]" % b",".join(tree.splitlines())) if row and row[1] == "file"]
            names = [row[0].partition("/") for row in rows]
            paths = [f"{roots[int(number)]}/{name}" for number, _, name in names]
            self._files = {path: f"{store}/{rows[at][5]}" for at, path in enumerate(paths)}
            self._files |= self._order.get("left", {})
        return self._files

    def is_as_submitted(self, path: str) -> bool:
        """Whether the job gets its stored version, as no earlier job has left another."""
        return path in self.files() and path not in self._order.get("left", ())

    def mark(self, kind: str, path: str) -> bytes | None:
        """What this job or an earlier one has noted of a file."""
        return read(mark_of(self._order["store"], kind, path))

    def set_mark(self, kind: str, path: str, data: bytes = b"") -> None:
        write_mark(mark_of(self._order["store"], kind, path), data)

    def effects_of(self, line: str) -> Effects:
        def read_script(name: str) -> str | None:
            stored = [stored for path, stored in self.files().items() if path.endswith(f"/{os.path.basename(name)}")]
            return "\n".join((read(one) or b"").decode(errors="replace") for one in stored) if stored else None

        return Effects(line, read_script)

    def _note(self, what: str, subject: str) -> bool:
        """Whether it is news."""
        if (what, subject) in self._noted:
            return False
        self._noted.add((what, subject))
        self._log(what, subject)
        return True

    def _log(self, what: str, subject: object) -> None:
        add_line(self._order["journal"], [what, subject, time.time_ns()])

    def note_command(self, line: str) -> str | None:
        """What to give `note_end`, if its end can be told."""
        if self._commands > MAX_NOTED_COMMANDS or not (effects := self.effects_of(line)).may_write:
            return None
        self._commands += 1
        is_last = self._commands > MAX_NOTED_COMMANDS  # it stands for all that follow
        self._log("ran", noted := line if effects.is_known and not is_last else "unknown")
        return None if is_last or effects.may_stay else noted

    def note_end(self, noted: str) -> None:
        self._log("ended", noted)

    def note_exit(self) -> None:
        """The job's command has been waiting for this Python, so its other programs changed nothing meanwhile."""
        if time.time_ns() - self._started_ns > 2 * CLOCK_SLACK_NS:
            self._log("exited", self._started_ns)

    def note_write(self, path: str, *, is_appended: bool, is_replaced: bool) -> None:
        real = in_real_folder(path)
        if self._order["is_service"]:
            self._mark_state(self.at_home(real))
        if not is_replaced:
            self._note_read(path)  # what the file held lives on
        if real not in self.files():
            self._note_new(self.at_home(real))
        if real not in self.files() or not self._note("wrote", real):
            return
        if real in self._served and is_replaced:
            self._keep_twice(real)  # the job has never seen what it is about to replace
        if is_appended:
            self.set_mark("results", real)

    def note_folder_gone(self, folder: str) -> None:
        """Python tells of no single file in a folder that it renames or removes."""
        if self._order["is_service"] and os.path.isdir(folder):
            home = self.at_home(in_real_folder(folder.rstrip("/")))
            for path in (path for path in self._held if beneath(path, home)):
                self._mark_state(path)

    def _note_new(self, path: str) -> None:
        """A job that is submitted meanwhile would store such a file half done."""
        if path.lower().endswith(self._settings) and path not in self._new and len(self._new) < MAX_NEW:
            insides = (beneath(path, root) for root in self._order["roots"])
            if any(inside and "/." not in inside for inside in insides):
                self._new.add(path)
                add_line(f"{self._order['journal']}-new", path)

    def at_home(self, path: str) -> str:
        """The file that one in the job's copy stands for."""
        for root, copy in self.moved.items():
            if (inside := beneath(path, os.path.realpath(copy))) is not None:
                return os.path.realpath(root) + inside
        return path

    def _mark_state(self, path: str) -> None:
        """What a service writes is its state, which neither this version nor the next may hold or hide."""
        # A mark is a file too, and the store may lie in the service's folder, as it does in a home.
        if path in self._marked or "/__pycache__" in path or beneath(path, os.path.realpath(self._order["store"])):
            return
        folders = [*self._order["roots"], *map(os.path.dirname, self._order["listings"])]
        folders += [folder for folder, _, _ in self._order["counted"]]
        is_near = path not in self.files() and any(beneath(path, folder) for folder in folders)
        is_read = path in self._held or self.mark(f"learned-{self._order['held_ns']}", path)
        if is_read or (is_near and len(self._marked) < MAX_MARKS):
            self._marked.add(path)
            mark_state(self._order["store"], self._order["marks_root"], path)

    def is_state(self, path: str) -> bool:
        return (path := self.at_home(path)) in self._marked or is_state(
            self._order["store"], self._order["marks_root"], path
        )

    def listings(self) -> dict[str, list[str]]:
        """Of the service's folders, and of their copies."""
        found: dict[str, list[str]] = dict(self._order["listings"])
        for root, copy in self.moved.items():
            for pattern, names in self._order["listings"].items():
                if inside := beneath(pattern, os.path.realpath(root)):
                    found[os.path.realpath(copy) + inside] = names
        return found

    def _keep_twice(self, path: str) -> None:
        import hashlib

        if (data := read(path)) is not None and data != read(self.files()[path]):
            stem, suffix = os.path.splitext(path)
            with plain_open(second_name := f"{stem}.{hashlib.sha256(data).hexdigest()[:8]}{suffix}", "wb") as file:
                os.chmod(second_name, os.stat(path).st_mode)
                file.write(data)
            say(f"The job writes {path} too. The other is kept as {second_name}.")

    def copy_of(self, path: str) -> str | None:
        """Where a file or a folder is in the job's copy, unless that is only a link back."""
        if not self.moved or "/site-packages" in path:
            return None
        real = in_real_folder(path)
        if any(beneath(real, copy) is not None for copy in map(os.path.realpath, self.moved.values())):
            return None
        for root in sorted(self.moved, reverse=True):
            if (inside := beneath(real, root)) is not None and os.path.exists(copy := self.moved[root] + inside):
                return None if os.path.exists(path) and os.path.samefile(copy, path) else copy
        return None

    def _held_path(self, path: str) -> str | None:
        """Its real one, if a service names it."""
        if os.path.basename(path) not in self._held_names:
            return None
        real = in_real_folder(path)
        home = beneath(real, self.mirror) or real
        return home if home in self._held else None

    def _stored_unless_state(self, real: str) -> str | None:
        stored = None if self.is_state(real) else self.files().get(real)
        return stored if stored and os.path.exists(stored) else None

    def held_copy(self, path: str) -> str | None:
        """Of a file that a service names, even an unchanged one, which may be rewritten while it is open or mapped."""
        return (real := self._held_path(path)) and self._stored_unless_state(real)

    def _note_read(self, path: str) -> None:
        """By its name first, since a job may read millions of JSON files."""
        self._names = self._names or set(map(os.path.basename, self.files()))
        if os.path.basename(path) in self._names and (home := self.at_home(in_real_folder(path))) in self.files():
            self._note("read", home)

    def instead_of(self, path: str) -> str | None:
        """The file to read for this one, if any."""
        if held := self._held_path(path):
            self._note("read", held)
            return self._stored_unless_state(held)
        if path.lower().endswith((*self._settings, ".json")):
            self._note_read(path)
        try:
            changed_ns = os.stat(path).st_ctime_ns
        except FileNotFoundError:
            changed_ns = time.time_ns()
        except (OSError, ValueError):
            return None
        if changed_ns <= self._changed_ns or not (stored := self.files().get(real := in_real_folder(path))):
            return None
        if read(stored) in (None, read(real)) or self.mark("results", real) is not None:
            return None
        journal = read_lines(self._order["journal"])
        if ["wrote", real] in (entry[:2] for entry in journal):
            return None
        if copy := self.copy_of(real):
            return copy
        if real not in self._served:
            if self._may_be_own(real, changed_ns, journal):
                if self._note("read live", real):
                    say(f"{real} has changed, perhaps by a program of the job's. The job reads it as it is now.")
                return None
            self._served.add(real)
            say(f"{real} has changed. The job reads it as it was submitted.")
        return stored

    def _may_be_own(self, path: str, changed_ns: int, journal: list[list[Any]]) -> bool:
        if ["read live", path] in (entry[:2] for entry in journal):
            return True  # its submitted version would undo the job's own change
        running: dict[str, int] = {}
        for what, line, at_ns in journal:
            if what == "ran" and at_ns <= changed_ns + CLOCK_SLACK_NS:
                running[line] = running.get(line, 0) + 1
            elif what == "ended" and at_ns < changed_ns - CLOCK_SLACK_NS:
                running[line] = running.get(line, 0) - 1
        if any(self.effects_of(line).may_change(path) for line, count in running.items() if count > 0):
            return True
        if changed_ns > self._started_ns + CLOCK_SLACK_NS:
            return False
        command = self.effects_of(self._order["command"])
        spans = [(since, until) for what, since, until in journal if what == "exited" and not command.may_stay]
        was_waiting = any(since + CLOCK_SLACK_NS < changed_ns < until - CLOCK_SLACK_NS for since, until in spans)
        return command.writes_to(path) if was_waiting else command.may_change(path)
