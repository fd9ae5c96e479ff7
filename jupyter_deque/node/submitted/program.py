"""usage: ORDER start|container|watch|finish [COMMAND...], where ORDER is a `protocol.tasks.FrozenCode` as JSON.

A keeper runs this only if one of the job's source files may have changed, or if the job has a snapshot or a
schedule.
"""

import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from jupyter_deque.content import left
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import why
from jupyter_deque.content.listing import in_words, shown
from jupyter_deque.content.stamps import stamp_of
from jupyter_deque.content.store import ContentStore
from jupyter_deque.content.tree import Entry, Tree
from jupyter_deque.formats.files import fingerprint
from jupyter_deque.model.text import listing
from jupyter_deque.node.submitted import namespace
from jupyter_deque.node.submitted.guards_store import GuardsStore
from jupyter_deque.node.submitted.held import Held
from jupyter_deque.node.submitted.installs import point_back
from jupyter_deque.node.submitted.link_tools import link_tools
from jupyter_deque.node.submitted.mirror import Mirror
from jupyter_deque.node.submitted.new_source import NewSource, new_source
from jupyter_deque.node.submitted.own_writes import OwnWrites
from jupyter_deque.node.submitted.passing import Passing
from jupyter_deque.node.submitted.stand_ins import TooMuch
from jupyter_deque.node.submitted.telling import MAX_NAMED, names_of, report, say
from jupyter_deque.node.submitted.view import View
from jupyter_deque.node.submitted.write_through import WriteThrough, start_in_child
from jupyter_deque.payload.site.deque_commands import Effects
from jupyter_deque.payload.site.deque_listings import by_folder, is_later
from jupyter_deque.payload.site.deque_submitted import (
    Submitted,
    mark_results,
    read_lines,
)
from jupyter_deque.payload.site.deque_writers import Writers

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import FrozenCode

_UV_FILES = ("pyproject.toml", "uv.lock")
MAX_GUARDED = 200
MAX_MOUNTS = 500
"""With more changes than this, a job runs in a mirror."""


def _can_mount(paths: Collection[str]) -> bool:
    return len(paths) <= MAX_MOUNTS and all(os.path.isfile(path) and not os.path.islink(path) for path in paths)


def _tell_the_guard(**fields: object) -> None:
    os.environ["DEQUE_CODE"] = json.dumps(json.loads(os.environ["DEQUE_CODE"]) | fields)


class Run:
    def __init__(self, code: "FrozenCode") -> None:
        self._code = code
        self._digests = Digests()
        self._note = f"{code['scratch']}/changed"
        self._mirror = self._read_mirror()
        self._view = View(**code["snapshot"]) if code["snapshot"] else None
        self._files: Tree = {}
        self._known: set[str] = set()
        self._hidden: set[str] = set()
        """Code that is newer than its schedule or its service."""
        self._maker, *self._window = json.loads(os.environ.get("DEQUE_CODE_NEW", '[""]'))
        copied = tuple(os.path.join(os.path.realpath(path), "") for path in code["copied"])
        for name, entry in ContentStore(code["store"]).tree(code["key"]).items() if code["key"] else ():
            number, _, inside = name.partition("/")
            path = os.path.join(code["roots"][int(number)], inside)
            self._known |= {path} if entry.digest else set()
            if entry.digest and not f"{path}/".startswith(copied):
                self._files[path] = entry
        self._left: dict[str, str] = {}
        """The copies of what earlier jobs wrote, which take the place of its stored files."""
        self._passing = Passing(code)
        self._held = Held(code, self._known, self._files)
        folder = os.path.dirname(code["journal"])
        self._guards_store = GuardsStore(code["store"], folder) if folder != code["scratch"] else None

    def _read_mirror(self) -> Mirror:
        return Mirror(self._code["mirror"], f"{self._code['scratch']}/mirror.json")

    def _differs(self, path: str, entry: Entry) -> bool:
        if path in self._held.stored and fingerprint(path) != self._held.fingerprints[path]:
            return True
        if self._held.is_large(path):
            return False
        try:
            real = os.path.realpath(path) if os.path.islink(path) else path
            return os.stat(real).st_size != entry.size or self._digests.of(real, entry.size) != entry.digest
        except OSError:
            return True

    def _changed(self) -> Tree:
        if self._code["stamp"] and self._code["stamp"] == stamp_of(self._known):
            return {}
        changed = {path: entry for path, entry in self._files.items() if self._differs(path, entry)}
        for path in list(filter(self._held.is_state, changed)):
            mark_results(self._code["store"], path)  # anew, or the store would collect the mark
            del changed[path], self._files[path]
        return changed

    def _take_earlier_jobs_files(self, changed: Tree) -> Tree:
        """What has changed once those count as its source."""
        for path, entry in changed.items():
            if copy := self._passing.left_for_it(path):
                self._left[path] = copy
                del self._files[path]
                if os.path.exists(copy):
                    size = os.path.getsize(copy)
                    self._files[path] = entry._replace(place=copy, size=size, digest=self._digests.of(copy, size))
        files = {path: self._files[path] for path in changed if path in self._files}
        return {path: entry for path, entry in files.items() if path not in self._left or self._differs(path, entry)}

    def _new_source(self) -> NewSource:
        if self._has_snapshot or not self._window:
            return NewSource([], [])
        return new_source(self._known, self._code["roots"], self._code["prefixes"], *self._window)

    def _hide_new_code(self, within: str) -> None:
        code, others = ([path for path in paths if path.startswith(within)] for paths in self._new_source())
        for path in code:
            if self._held.is_state(path):
                mark_results(self._code["store"], path)
                others.append(path)
            else:
                self._hidden.add(path)
        if self._hidden:
            hidden = listing(names_of(self._code, [*self._hidden]), 5)
            say(f"It runs without this source, which is newer than its {self._maker}: {hidden}.")
            mend = "deque service up" if self._maker == "service" else "deque schedule update"
            say(f"`{mend}` takes it in. If a job writes it, list it in .dequeignore.")
        if names := names_of(self._code, others):
            say(f"These are newer than its {self._maker}, and it sees them as they are: {listing(names, 5)}.")
            report(self._code, new_source=names[:MAX_NAMED])

    def _hide_later_files(self, within: str) -> None:
        """Those in the folders that a service lists. A guarded Python hides them itself, and needs no mirror."""
        for folder, patterns in by_folder(self._code["listings"]).items():
            names = os.listdir(folder) if os.path.isdir(folder) and f"{folder}/".startswith(within) else []
            for path in (f"{folder}/{name}" for name in names if is_later(name, patterns)):
                if self._held.is_state(path):
                    mark_results(self._code["store"], path)
                elif not self._has_snapshot and not self._only_python_reads and any(patterns.values()):
                    self._hidden.add(path)  # in a folder that was empty, it is more likely the program's own

    @cached_property
    def _submitted(self) -> Submitted:
        return Submitted(json.loads(os.environ["DEQUE_CODE"]) | {"store": self._code["store"]})

    @cached_property
    def _effects(self) -> Effects:
        return self._submitted.effects_of(self._code["command"])

    @property
    def _only_python_reads(self) -> bool:
        """And that Python is guarded, which an image's may be too old for."""
        return not self._guards_store and self._effects.only_python_reads

    def _keep_steps_apart(self) -> None:
        """For the files that its command names to programs other than Python."""
        if not (step := self._code["step"]):
            return
        writers, replaced = Writers(dict(step)), self._effects.replaced
        for path in (
            os.path.realpath(os.path.join(self._work_dir, name)) for name in self._effects.read if name not in replaced
        ):
            if why_not := writers.before_reading(path, is_source=path in self._known and path not in self._left):
                self._fail(why_not, 1)
        for name in replaced:
            writers.before_writing(os.path.realpath(os.path.join(self._work_dir, name)))

    def _begin(self, within: str = "/") -> Tree:
        """What has changed."""
        self._mirror.bring_home()  # what an attempt left when its host went down
        with suppress(FileNotFoundError):
            os.unlink(f"{self._code['scratch']}/unfinished")  # so that whatever can't be brought home is collected
        if why_not := self._held.why_not_the_same():
            self._fail(why_not, 1)
        changed = self._take_earlier_jobs_files(self._changed())
        self._passing.tell_what_it_gets(self._left)
        if edited := names_of(self._code, [path for path in changed if not self._passing.is_another_steps(path)]):
            say(f"It runs its code as submitted, though this has changed since: {listing(edited, 5)}.")
        self._hide_new_code(within)
        self._hide_later_files(within)
        self._keep_steps_apart()
        with open(self._note, "w") as file:
            json.dump({path: stamp_of([path]) for path in (*changed, *self._left)}, file)
        return changed

    def _move_to_mirror(self, changed: Tree) -> None:
        self._mirror.bring_home()
        folders = [] if self._has_snapshot else [self._work_dir, *map(os.path.dirname, self._hidden)]
        linked = self._held.to_link(changed)
        copies = {path: entry for path, entry in self._files.items() if path not in linked}
        self._mirror.make(copies, changed, folders_of_links=folders, hidden=self._hidden)
        with open(self._note, "w") as file:
            json.dump(None, file)  # no later change can reach it
        if not self._has_snapshot:
            when = "as it writes them" if self._writes_through else "when it ends"
            say(f"It works in a copy of its folder. New files beside the code come home {when}.")

    @property
    def _writes_through(self) -> bool:
        return self._maker == "service" and not self._has_snapshot

    def _write_through(self) -> WriteThrough:
        return WriteThrough(self._read_mirror(), self._code, self._known - self._held.stored.keys())

    @property
    def _own_environment(self) -> str:
        return f"{self._code['scratch']}/venv"

    @property
    def _has_snapshot(self) -> bool:
        return self._code["snapshot"] is not None

    @property
    def _work_dir(self) -> str:
        return os.path.realpath(self._code["work_dir"])

    def _in_mirror(self, text: str) -> str:
        """With the full paths of source files, and of their folders, leading to the copies."""
        folders = set(map(os.path.dirname, [*self._files, *self._hidden]))

        def moved(match: re.Match[str]) -> str:
            folder, name = os.path.split(match[0].rstrip("/"))
            real = os.path.join(os.path.realpath(folder), name)
            return self._mirror.top + real if real in self._files or real in folders else match[0]

        whole = re.sub(r"(?s)\A/.+", moved, text)  # it may have spaces in it
        return whole if whole != text else re.sub(r"(?<![^\s=:'\"])/[^\s:;'\"]+", moved, text)

    def start(self, argv: list[str]) -> None:
        changed = self._begin()
        _tell_the_guard(left=self._left)
        guarded = self._left_to_the_guard(changed)
        # Programs such as `sed -i` rename a new file over the old, which a mount forbids.
        mounts = {path: entry for path, entry in changed.items() if not self._effects.plainly_writes(path)}
        mounts = {path: entry for path, entry in (self._held.weights() | mounts).items() if _can_mount([path])}
        if self._hidden or len(mounts) > MAX_MOUNTS or not changed.keys() <= {*mounts, *guarded}:
            mounts = {}
        if copies := {path: entry for path, entry in mounts.items() if not self._held.is_large(path)}:
            self._mirror.make(copies, copies, folders_of_links=None)
        has_copies = bool(copies or self._hidden or changed.keys() - guarded)
        gate = start_in_child(self._write_through) if has_copies and self._writes_through else None
        wants_mounts = bool(mounts or self._held.stored or (self._view and self._view.is_used))
        if not (can_mount := wants_mounts and namespace.try_mounts(partial(self._mount, mounts))):
            mounts = {}
            self._protect_original()
        is_in_copy = self._has_snapshot
        if in_mirror := bool(self._hidden or not changed.keys() <= {*mounts, *guarded}):
            self._move_to_mirror(changed)
            argv, is_in_copy = self._enter_mirror(argv), True
        elif guarded:
            _tell_the_guard(served=guarded)
        if any(os.path.basename(path) in _UV_FILES for path in changed):
            # uv would turn the user's own environment back to the submitted versions.
            os.environ.setdefault("UV_PROJECT_ENVIRONMENT", self._own_environment)
        elif is_in_copy and any(os.path.exists(f"{folder}/.venv") for folder in (".", self._code["roots"][0])):
            os.environ.setdefault("UV_NO_SYNC", "1")  # or `uv run` would install the copy in that environment
        if gate is not None:
            os.write(gate, b"1")
        self._held.watch(self._mirror.copies if in_mirror else (), can_mount=can_mount)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the job would too
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execvp(argv[0], argv)
        except OSError as error:
            self._fail(f"Could not run {argv[0]}: {why(error)}.", 127 if isinstance(error, FileNotFoundError) else 126)

    def _protect_original(self) -> None:
        try:
            if self._view and self._view.is_used:
                self._view.lead_to_copies()
        except TooMuch as error:
            self._fail(
                f"Its snapshot left out more than it can copy, such as {shown(str(error))}, and this host allows no "
                "user namespaces to keep the job from writing to your original. Make that read-only with "
                "`chmod -R a-w`, or move it out of the folder and link to it, or drop `--snapshot`.",
                1,
            )

    def _left_to_the_guard(self, changed: Tree) -> list[str]:
        """Modules need neither mounts nor a mirror where only a guarded Python reads them."""
        modules = [path for path in changed if path.endswith(".py") and os.path.isdir(os.path.dirname(path))]
        return modules if 0 < len(modules) <= MAX_GUARDED and self._only_python_reads else []

    def _mount(self, changed: Tree) -> None:
        for path in changed:
            self._held.mount(path, None if self._held.is_large(path) else self._mirror.top + path)
        if self._view and self._view.is_used:
            self._view.mount()

    def _enter_mirror(self, argv: list[str]) -> list[str]:
        top = self._mirror.top
        if self._has_snapshot:
            _tell_the_guard(moved={root: top + root for root in self._code["roots"]} | self._submitted.moved)
        else:
            os.chdir(work_dir := top + self._work_dir)
            os.environ |= {"PWD": work_dir, **link_tools(os.path.realpath(top))}
            os.environ["PATH"] = f"{os.environ['DEQUE_CODE_TOOLS']}:{os.environ.get('PATH', os.defpath)}"
        return [self._in_mirror(word) for word in argv]

    def _keep_to_work_dir(self) -> None:
        """A container gets copies of no other files."""
        self._files = {path: entry for path, entry in self._files.items() if path.startswith(f"{self._work_dir}/")}
        self._held = Held(self._code, self._known, self._files)

    def container(self, argv: list[str]) -> None:
        """Leaves a note for the container's runner, whose engine makes the mounts."""
        work_dir, top = self._code["work_dir"], self._mirror.top
        self._keep_to_work_dir()
        changed = self._begin(f"{self._work_dir}/")
        # Each rename of a held file would take its mount away, and cost a replica.
        if _can_mount(changed) and not self._hidden and changed.keys().isdisjoint(self._held.stored):
            weights = self._held.weights().items()
            changed |= {path: entry for path, entry in weights if _can_mount([path])}
            self._mirror.make(changed, changed, folders_of_links=None)
            binds = [(top + path, work_dir + path[len(self._work_dir) :], False) for path in changed]
        else:
            self._move_to_mirror(changed)
            work_dir, argv = top + self._work_dir, [self._in_mirror(word) for word in argv]
            # What it wrote above its folder would come home to places that no mount has opened to it.
            binds = [(top, top, True), (work_dir, work_dir, False), (self._work_dir, self._work_dir, False)]
        if self._guards_store:
            small = [entry for path, entry in self._files.items() if not self._held.is_large(path)]
            self._guards_store.make(self._code["key"], small)
        with open(f"{self._code['scratch']}/container.json", "w") as file:
            variables = link_tools(top) if self._mirror.has_links else {}
            json.dump({"binds": binds, "work_dir": work_dir, "argv": argv, "variables": variables}, file)

    def watch(self) -> None:
        """Stands on the host for a replica in a container, whose runner is at the other end of the standard input."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the replica has its grace
        self._keep_to_work_dir()
        copies, in_mirror = self._mirror.copies, self._mirror.has_links
        if copies or in_mirror:
            os.write(start_in_child(self._write_through), b"1")
        self._held.note_mounts_elsewhere(() if in_mirror else copies)
        os.write(0, b"1")
        self._held.watch(copies if in_mirror else (), can_mount=False)
        os.read(0, 1)

    def finish(self) -> None:
        at_start: dict[str, str] | None = {}
        if self._guards_store:
            self._guards_store.keep_marks()
        with suppress(FileNotFoundError):
            with open(self._note) as file:
                at_start = json.load(file)
            os.unlink(self._note)
        ran = {line for what, line, _ in read_lines(self._code["journal"]) if what == "ran"}
        own = OwnWrites(self._code, [self._effects, *map(self._submitted.effects_of, ran)], self._known)
        if at_start is not None:
            changed = [path for path in self._changed() if at_start.get(path) != stamp_of([path])]
            self._passing.sort_changes([path for path in changed if path not in self._held.stored], own)
        else:
            for path in self._new_source().code:
                if os.path.isfile(copy := self._mirror.top + path) and not os.path.samefile(copy, path):
                    mark_results(self._code["store"], path)  # the run has made it itself, perhaps for the next step
        if not self._has_snapshot:
            self._passing.leave_its_copies(self._mirror, self._files, self._held.stored, own)
            self._mirror.settle_links(self._work_dir, own.may_have_moved)
        kept_twice, problems = self._mirror.bring_home()
        for path in [] if self._has_snapshot else own.new_settings():
            self._passing.leave(path, path)
        left.tidy(self._code["roots"][0], self._code["lineage"]["queue"])
        if step := self._code["step"]:
            Writers(dict(step)).leave()
        if self._guards_store:
            self._guards_store.remove()
        if self._view:
            self._view.keep_what_was_written()
        shutil.rmtree(self._own_environment, ignore_errors=True)
        if kept_twice:
            names = listing(map(shown, sorted(kept_twice.values())), 5)
            say(f"It replaced files of its folder that may still be wanted. The older of each is kept as: {names}.")
            say("If source files hold results, list them in .dequeignore, and jobs will share them.")
        if problems := {folder: reason for folder, reason in problems.items() if reason}:
            say(f"Some of its files could not be brought home: {in_words(problems)}.")
        snapshot = self._code["snapshot"]
        moved = {"/": self._mirror.top} | ({snapshot["root"]: snapshot["copy"]} if snapshot else {})
        if snapshot or at_start is None:
            point_back(self._code["prefixes"], moved)

    def _fail(self, sentence: str, code: int) -> None:
        say(sentence)
        report(self._code, failure=sentence)
        sys.exit(code)


def main() -> None:
    code, verb, argv = json.loads(sys.argv[1]), sys.argv[2], sys.argv[3:]
    try:
        run = Run(code)
        if verb == "finish":
            run.finish()
        elif verb == "watch":
            run.watch()
        else:
            (run.start if verb == "start" else run.container)(argv)
    except (OSError, ValueError) as error:
        name = getattr(error, "filename", None)
        doing = "bring its files home" if verb == "finish" else "lay out its code as submitted"
        sentence = f"Could not {doing}: {why(error)[:300]}{f' ({shown(str(name))})' if name else ''}."
        say(sentence)
        if verb in ("start", "watch"):
            with suppress(OSError):
                report(code, failure=sentence)
        sys.exit(126)
