"""A folder that stands for the whole disk: copies of a job's source, each at its full path, and links to the rest.

So `../data` leads where it always did. What the job adds to it is brought home at its end.
"""

import json
import os
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from jupyter_deque.content.checkout import check_out, copied, incoming, linked
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import replacing, why
from jupyter_deque.content.merge import merge
from jupyter_deque.content.scan import INCOMING, look_up, scan, with_digests
from jupyter_deque.content.tree import Entry, Problems, Tree, with_parents
from jupyter_deque.node.folders import remove_entry

_BYTECODE = "__pycache__"


def status_of(path: str) -> list[int] | None:
    """A rename or a second name is no change."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return [found.st_ino, found.st_size, found.st_mtime_ns]


class Mirror:
    def __init__(self, top: str, note: str) -> None:
        self.top, self._note = top, note
        self.folders: list[str] = []
        self._made: dict[str, list[int] | None] = {}
        """What we put there, by the path that it stands for."""
        self._originals: dict[str, list[int] | None] = {}
        """The files that the job may replace, if nobody else has changed them meanwhile."""
        self._links: set[str] = set()
        self.has_links = False
        """Otherwise it has only copies, which are mounted."""
        with suppress(FileNotFoundError), open(note, "rb") as file:
            self.folders, self._made, self._originals, links, self.has_links = json.load(file)
            self._links = set(links)

    def make(
        self,
        copies: Tree,
        changed: Iterable[str],
        *,
        folders_of_links: Iterable[str] | None,
        hidden: Collection[str] = (),
    ) -> None:
        """With `folders_of_links`, those and the copies' folders get links to all but `hidden`. Paths are absolute."""
        folders = {"/"}
        for folder in (*map(os.path.dirname, copies), *(folders_of_links or ())):
            while folder not in folders:
                folders.add(folder)
                folder = os.path.dirname(folder)
        self.folders = sorted(folders)
        for folder in self.folders:
            os.makedirs(self.top + folder, exist_ok=True)
        for path, entry in copies.items():
            _copy(entry, self.top + path, path)
        links = [path for folder in self.folders for path in children(folder)] if folders_of_links is not None else []
        links = [path for path in links if path not in copies and path not in folders and path not in hidden]
        links = [path for path in links if f"{path}.py" not in copies or not os.path.exists(f"{path}/__init__.py")]
        for path in links:
            os.symlink(os.readlink(path) if os.path.islink(path) else path, self.top + path)
        self._made = {path: status_of(self.top + path) for path in (*copies, *links)}
        self._originals = {path: status_of(path) for path in self._made.keys() - set(changed)}
        self._links, self.has_links = set(links), folders_of_links is not None
        self._save()

    def _save(self) -> None:
        with replacing(self._note, synced=True) as file:
            file.write(json.dumps([self.folders, self._made, self._originals, [*self._links], self.has_links]).encode())

    @property
    def copies(self) -> Collection[str]:
        return self._made.keys() - self._links

    def is_as_made(self, path: str) -> bool:
        return status_of(self.top + path) == self._made.get(path)

    def must_be_kept(self, path: str) -> bool:
        """The file at home, which the job has never seen, or whose link it may have moved out of our sight."""
        return path in self._links or (path in self._made and path not in self._originals)

    def repeat_moves(self) -> list[str]:
        """Renames the files whose links a program other than Python has renamed. Returns their old and new paths."""
        moves, done = self._moves(), []
        while ready := [old for old, new in moves.items() if new not in moves]:  # of a chain, the last goes first
            for old, new in [(old, moves.pop(old)) for old in ready]:
                if os.path.lexists(old) and (not os.path.lexists(new) or self.is_replaceable(new)):
                    with suppress(OSError):
                        os.makedirs(os.path.dirname(new), exist_ok=True)
                        os.rename(old, new)
                        os.unlink(self.top + new)
                        os.symlink(new, self.top + new)
                        del self._made[old]
                        self._made[new], self._originals[new] = status_of(self.top + new), status_of(new)
                        self._links = self._links - {old} | {new}
                        self._save()
                        done += [old, new]
        return done

    def settle_links(self, work_dir: str, may_have_moved: Callable[[str], bool]) -> None:
        """At the job's end. Its owner's own links in its folder go if it has removed them, which costs no data."""
        self.repeat_moves()
        for path in [path for path in self._links if not self.is_as_made(path)]:
            is_the_jobs_doing = path.startswith(f"{work_dir}/") and os.path.isdir(os.path.dirname(self.top + path))
            if is_the_jobs_doing and os.path.islink(path) and self.is_replaceable(path):
                with suppress(OSError):
                    os.unlink(path)
            if not may_have_moved(path):
                self._links.remove(path)

    def _moves(self) -> dict[str, str]:
        """A link that we made keeps its inode and its time."""
        if all(map(self.is_as_made, self._links)):
            return {}
        found = scan(self.top, {}, lambda _, status: not stat.S_ISREG(status.st_mode))
        links = {f"/{name}": entry for name, entry in found.items() if entry.target in self._links}
        return {
            entry.target: path
            for path, entry in links.items()
            if not self.is_as_made(entry.target) and status_of(entry.place) == self._made[entry.target]
        }

    def was_renamed(self, path: str, others: Iterable[str]) -> bool:
        """To one of those, and is at home as it was sent."""
        inodes = [(self._made.get(name) or [0])[0] for name in (path, *others)]
        return inodes[0] in inodes[1:] and self.is_replaceable(path)

    def is_replaceable(self, path: str) -> bool:
        return status_of(path) == self._originals.get(path)

    def note_sent(self, path: str, status: list[int] | None) -> None:
        """The job's file has come home early, as it was at that status."""
        self._made[path] = status
        self._links.discard(path)
        self.may_replace([path])
        self._save()

    def written(self) -> list[str]:
        """The paths of the copies and links that the job has changed, replaced or removed."""
        return [path for path in self._made if not self.is_as_made(path)]

    def may_replace(self, paths: Iterable[str]) -> None:
        """As they are now, with no second name."""
        self._originals |= {path: status_of(path) for path in paths}

    def bring_home(self) -> tuple[dict[str, str], Problems]:
        """Which files are kept twice, and why any others have to stay. Nothing else is left. Safe to repeat."""
        kept_twice, problems = dict[str, str](), Problems()
        self.repeat_moves()
        for path, status in self._made.items():
            if status and status_of(self.top + path) == status:
                os.unlink(self.top + path)
        for folder in reversed(self.folders):
            try:
                if os.path.isdir(self.top + folder) and not os.path.islink(self.top + folder):
                    kept_twice |= self._bring_folder_home(folder, problems)
            except OSError as error:
                problems[folder] = why(error)
        with suppress(FileNotFoundError):
            os.unlink(self._note)
        return kept_twice, problems

    def _bring_folder_home(self, folder: str, problems: Problems) -> dict[str, str]:
        """Those within it have been seen to."""
        here, digests, unread = self.top + folder.rstrip("/"), Digests(), Problems()
        inner = {name for name in os.listdir(here) if os.path.join(folder, name) in problems}

        def is_new(name: str, _: os.stat_result) -> bool:
            return name not in inner and os.path.basename(name) != _BYTECODE

        theirs = {name: self._leading_home(entry) for name, entry in scan(here, unread, is_new).items()}
        theirs = {name: entry for name, entry in theirs.items() if entry.target != os.path.join(folder, name)}
        theirs, kept_twice = with_digests(theirs, digests, unread), {}
        if theirs:
            kept_twice = self._merge(folder, theirs, digests)
        if unread or inner:
            problems[folder] = next(iter(unread.values()), "")
        for entry in os.scandir(here):
            if not unread and entry.name not in inner:
                remove_entry(entry)
        if folder != "/" and not os.listdir(here):
            os.rmdir(here)
        return kept_twice

    def _merge(self, folder: str, theirs: Tree, digests: Digests) -> dict[str, str]:
        os.makedirs(folder, exist_ok=True)
        with incoming(folder, "merge"):  # other jobs may be ending too
            for name in [name for name, entry in theirs.items() if entry.kind == "folder" and "/" not in name]:
                if os.path.islink(path := os.path.join(folder, name)) and os.path.isdir(path):
                    del theirs[name]  # the user's link stays, and the files go where it leads
                    inside = {n[len(name) + 1 :]: theirs.pop(n) for n in list(theirs) if n.startswith(f"{name}/")}
                    self._merge(os.path.realpath(path), inside, digests)
            ours = with_digests(look_up(folder, with_parents(theirs, {})), digests, {})
            base = {
                n: entry
                for n, entry in ours.items()
                if self.is_replaceable(entry.place) and not self.must_be_kept(entry.place)
            }
            merged = merge(ours, theirs, base)
            for name, second_name in merged.moves.items():
                os.rename(os.path.join(folder, name), os.path.join(folder, second_name))
            check_out(folder, merged.changes, linked, digests)
        return {os.path.join(folder, name): second_name for name, second_name in merged.kept_twice.items()}

    def _leading_home(self, entry: Entry) -> Entry:
        is_inner = entry.target.startswith(f"{self.top}/")
        return entry._replace(target=entry.target[len(self.top) :]) if is_inner else entry


def children(folder: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return []  # it is gone, or may only be passed through
    return [os.path.join(folder, name) for name in names if name != _BYTECODE and not name.startswith(INCOMING)]


def _copy(entry: Entry, path: str, original: str) -> None:
    copied(entry, path)
    os.chmod(path, entry.mode)
    with suppress(OSError):  # one that is brought home must not become private, or public
        os.chmod(path, stat.S_IMODE(os.stat(original).st_mode) & 0o666 | entry.mode & 0o711)
    if path.endswith(".py"):
        # Python trusts bytecode whose source has the same size and second, so each version gets a second of its own.
        second = 2**29 + int(entry.digest[:7], 16)
        os.utime(path, (second, second))
