"""Copies a job's output here: only what is missing, in one stream, and never over a file that was changed here."""

import errno
import os
import time
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from datetime import datetime
from typing import NamedTuple

from jupyter_deque.client import cache, following
from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.client.following import RESTART_AFTER_S, Json, Outage, get_sweep, is_sweep_id
from jupyter_deque.content.checkout import check_out, incoming, moved_out_of
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import open_plain, replacing, why
from jupyter_deque.content.intake import require_space
from jupyter_deque.content.listing import in_words, read_listing, read_names, send_names, shown
from jupyter_deque.content.scan import look_up, with_digests, with_inner_links
from jupyter_deque.content.store import ContentStore
from jupyter_deque.content.streams import portable
from jupyter_deque.content.transfer import CHANGED, Want
from jupyter_deque.content.tree import Entry, Problems, Tree, has, is_within
from jupyter_deque.model.errors import Conflict, DequeError, Invalid, NotFound, Unreachable
from jupyter_deque.model.text import count, listing, suggest

FILES_PER_STREAM = 15_000
"""A request names each, and has a limit on its size."""
TRIES = 3
_PASSING = {CHANGED, os.strerror(errno.ENOENT)}
"""Between its listing and its reading, a job may change a file, or its node may hand it over."""
SAME_CLOCK_S = 2


class Fetched(NamedTuple):
    paths: list[str]
    """Of the files and links that are here now."""
    kept: list[str]
    """Those that were changed here, and have stayed as they are."""
    problems: Problems
    missing: list[str]
    """A sentence for each node that has more, and can't be asked."""
    notes: tuple[str, ...] = ()
    """Which job was the best, and where to look if there was nothing to copy."""

    def check(self, overwrite: str) -> None:
        """Raises Conflict unless all has come. `overwrite` is the option's name."""
        sentences = self.missing[:5]
        if self.kept:
            sentences.append(
                f"Left as they are, since they were changed here: {listing(map(shown, self.kept))}. "
                f"Fetch into another folder, or replace them with {overwrite}."
            )
        if self.problems:
            sentences.append(f"Could not be copied: {in_words(self.problems)}.")
        if sentences:
            raise Conflict(" ".join([f"Copied {count(len(self.paths), 'file')}.", *sentences]), kept=self.kept)


def fetch(
    connection: Connection,
    job_or_sweep: int | str,
    folder: str,
    paths: Iterable[str] = (),
    *,
    overwrite: bool = False,
    best: bool = False,
) -> Fetched:
    """Each job of a sweep gets a folder of its id, but the `best` one goes in `folder` itself."""
    paths = {os.path.normpath(path) for path in paths} - {"."}
    if outside := [path for path in paths if path.startswith(("/", "../")) or path == ".."]:
        raise Invalid(f"{shown(outside[0])} is not in the output. Give a path from its top, such as model.pt.")
    if following.is_flow_id(str(job_or_sweep)):
        return _fetch_flow(connection, str(job_or_sweep), folder, paths, overwrite, best)
    if not is_sweep_id(str(job_or_sweep)):
        if best:
            raise Invalid(f"Only a sweep has a best job, and {job_or_sweep} is one job. Name a sweep, such as s7.")
        one = _Fetch(connection, job_or_sweep, folder, paths, overwrite).run(must_have_all=True)
        if any(one):
            return one
        return one._replace(notes=_why_empty(following.get_job(connection, job_or_sweep)))
    sweep = get_sweep(connection, str(job_or_sweep)[1:])
    if best:
        winner, value = _best_of(sweep)
        one = _Fetch(connection, winner["id"], folder, paths, overwrite).run(must_have_all=True)
        result = f"the {'lowest' if sweep['goal'] == 'min' else 'highest'} {sweep['metric']}, {value:.6g}"
        which = f"Job {winner['id']} is the best of {job_or_sweep}, with {result}."
        return one._replace(notes=(which, *(() if any(one) else _why_empty(winner))))
    jobs = {str(job["id"]): job for job in sorted(sweep["jobs"], key=lambda job: job["id"])}
    return _fetch_each(connection, str(job_or_sweep), jobs, folder, paths, overwrite)


def _fetch_flow(
    connection: Connection, flow_id: str, folder: str, paths: Collection[str], overwrite: bool, best: bool
) -> Fetched:
    """Each step gets a folder of its name, laid out as if that step alone had been fetched."""
    jobs: dict[str, Json] = {}
    for step in following.steps_of(following.get_flow(connection, flow_id)):
        if not step["sweep"]:
            jobs[step["name"]] = following.get_job(connection, step["job"])
        elif best:
            jobs[step["name"]] = _best_of(get_sweep(connection, step["sweep"]))[0]
        else:
            jobs |= {f"{step['name']}/{job['id']}": job for job in get_sweep(connection, step["sweep"])["jobs"]}
    return _fetch_each(connection, flow_id, jobs, folder, paths, overwrite)


def _fetch_each(
    connection: Connection, set_id: str, jobs: dict[str, Json], folder: str, paths: Collection[str], overwrite: bool
) -> Fetched:
    """`jobs` are by their folders' paths."""
    total = Fetched([], [], {}, [])
    for top, job in (pair for pair in jobs.items() if pair[1]["attempts"]):
        one = _Fetch(connection, job["id"], os.path.join(folder, top), paths, overwrite).run(must_have_all=False)
        total.paths.extend(one.paths)
        total.kept.extend(one.kept)
        total.problems.update({f"{top}/{name}": reason for name, reason in one.problems.items()})
        total.missing.extend(one.missing)
    if paths and not any(total):
        raise NotFound(f"No job of {set_id} has {listing(map(shown, sorted(paths)))} in its output.")
    return total if any(total) or not jobs else total._replace(notes=_why_empty(next(iter(jobs.values()))))


def _why_empty(job: Json) -> tuple[str, ...]:
    if not job["attempts"]:
        return (f"Job {job['id']} has not started, so it has no output.",)
    return (
        f"The output of job {job['id']} is empty. What it wrote beside its code, and not in $DEQUE_OUTPUT, is in the "
        f"folder that it ran in, {job['spec']['work_dir']}.",
    )


def _best_of(sweep: Json) -> tuple[Json, float]:
    first = sweep["jobs"][0]
    value = (first["score"] or {}).get("best") if sweep["by_best"] else first["metrics"].get(sweep["metric"])
    if first["state"] != "succeeded" or value is None:
        raise Conflict(
            f"No job of s{sweep['id']} has succeeded and reported {sweep['metric'] or 'a result'}, "
            f"so none is the best. See them with: deque sweep show s{sweep['id']}"
        )
    return first, value


def _signature(entry: Entry) -> str:
    return f"{entry.kind} {entry.mode} {entry.digest}{entry.target}"


class _Fetch:
    def __init__(
        self, connection: Connection, job_id: int | str, folder: str, paths: Collection[str], overwrite: bool
    ) -> None:
        self._connection = connection
        self._job_id = job_id
        self._route = f"jobs/{segment(job_id)}/parts"
        self._folder = folder
        self._paths = paths
        self._overwrite = overwrite
        self._digests = Digests(cache.file_for(connection, "digests", folder))
        self._record = cache.file_for(connection, "fetched", folder)

    def run(self, *, must_have_all: bool) -> Fetched:
        outage, tries_left = Outage(), TRIES
        about, is_again = self._connection.request("GET", self._route), False
        while True:
            began_at = time.monotonic()
            try:
                if is_again:
                    about = self._connection.open("GET", self._route, start=outage.may_start).json()
                is_again = True
                fetched = self._try(about, must_have_all)
                tries_left -= 1
                if _PASSING.isdisjoint(fetched.problems.values()) or not tries_left:
                    return fetched
            except (Unreachable, ConnectionError, TimeoutError) as error:  # the next try goes on from what has come
                if time.monotonic() > began_at + RESTART_AFTER_S:
                    outage.over()
                outage.pause(Unreachable(f"The transfer broke off: {error}. Fetch again, and it goes on from there."))
            except DequeError:
                if self._connection.request("GET", self._route)["parts"] == about["parts"]:
                    raise
            except (OSError, ValueError) as error:
                name = shown(str(getattr(error, "filename", None) or self._folder))
                raise Invalid(f"Cannot write to {name}: {why(error)}. Choose another folder.") from None

    def _try(self, about: Json, must_have_all: bool) -> Fetched:
        skew_s = time.time() - datetime.fromisoformat(about["now"]).timestamp()
        submitted_at = datetime.fromisoformat(about["submitted_at"]).timestamp()
        since = submitted_at + (skew_s if abs(skew_s) > SAME_CLOCK_S else 0)
        tree, problems = self._list(about["parts"], self._paths)
        if self._connection.request("GET", self._route)["parts"] != about["parts"]:
            raise Conflict("Its output has moved.")
        lacking = sorted(path for path in self._paths if not has(tree, path) and path not in problems)
        if lacking and must_have_all and not about["missing"]:
            raise self._no_such(lacking[0])
        if not tree and not must_have_all:
            return Fetched([], [], problems, about["missing"])
        with incoming(self._folder, f"job-{self._job_id}") as store:
            changes, kept = self._plan(tree, since, record := self._read_record())
            ours = self._ours(changes)
            wants = store.wants(entry for name, entry in changes.items() if not entry.holds_the_same(ours.get(name)))
            require_space(self._folder, wants)
            lost = self._receive(store, wants)
            problems |= {name: lost[entry.digest] for name, entry in changes.items() if entry.digest in lost}
            changes, kept = self._plan({n: e for n, e in tree.items() if n not in problems}, since, record)
            check_out(self._folder, changes, moved_out_of(store, changes.values()), self._digests)
        self._digests.save()
        with suppress(OSError), replacing(self._record) as file:
            send_names(file, record | {name: _signature(entry) for name, entry in changes.items()})
        here = (name for name, entry in tree.items() if entry.kind != "folder" and name not in problems)
        paths = [os.path.join(self._folder, name) for name in sorted(here) if not is_within(name, kept)]
        in_the_way = look_up(self._folder, kept)
        folders = {name for name in kept & in_the_way.keys() if in_the_way[name].kind == "folder"}
        problems |= dict.fromkeys(folders, "A folder here has its name")
        kept_paths = [os.path.join(self._folder, name) for name in sorted(kept - folders)]
        return Fetched(paths, kept_paths, problems, about["missing"])

    def _list(self, parts: list[str], paths: Collection[str]) -> tuple[Tree, Problems]:
        tree = Tree()
        problems = Problems()
        body = {"paths": [segment(path) for path in paths]}
        for part in parts:
            with suppress(NotFound):  # nothing has been put there
                # The answer comes once the files have been read through for their digests.
                answer = self._connection.open("POST", f"{self._route}/{part}/tree", body, timeout_s=None)
                with closing(answer):
                    found = read_listing(answer.stream)
                problems |= found.problems
                for name, entry in found.tree.items():
                    if not (parent := name.rpartition("/")[0]) or (parent in tree and tree[parent].kind == "folder"):
                        tree.setdefault(name, entry._replace(place=f"{part} {entry.place}"))
        return tree, problems

    def _no_such(self, path: str) -> NotFound:
        names = [file["path"] for file in self._connection.request("GET", f"jobs/{segment(self._job_id)}/outputs")]
        deeper = next((name for name in names if name.endswith(f"/{path}")), None)
        hint = f' Did you mean "{deeper}"?' if deeper else suggest(portable(path), names)
        return NotFound(
            f'The output of job {self._job_id} has no "{shown(path)}".{hint or f" It has: {listing(names)}."}'
        )

    def _read_record(self) -> dict[str, str]:
        """What earlier fetches left here."""
        with suppress(OSError, ValueError), open_plain(self._record) as file:
            return read_names(file)
        return {}

    def _ours(self, names: Iterable[str]) -> Tree:
        found = look_up(self._folder, names)
        return found | with_digests(found, self._digests, {})

    def _plan(self, tree: Tree, since: float, record: dict[str, str]) -> tuple[Tree, set[str]]:
        """What to write, and what stays as it is though the job's differs."""
        ours = self._ours(tree)
        changes = Tree()
        kept = set[str]()
        as_copies = with_inner_links(ours, {self._folder: ""})
        for name, entry in sorted(tree.items()):
            mine = ours.get(name)
            if kept and is_within(name, kept):
                continue
            if mine is None:
                changes[name] = entry
            elif entry.holds_the_same(as_copies[name]):
                differs = entry.kind == "file" and not entry.is_unchanged_from(mine)
                if differs and self._is_free(name, mine, since, record):
                    changes[name] = entry
            elif mine.kind == "folder" and os.listdir(mine.place):
                kept.add(name)
            elif self._overwrite or self._is_free(name, mine, 0 if entry.kind == "folder" else since, record):
                changes[name] = entry
            else:
                kept.add(name)
        return changes, kept

    def _is_free(self, name: str, mine: Entry, since: float, record: dict[str, str]) -> bool:
        """Whether it is as a fetch left it, or has not changed since that time."""
        if record.get(name) == _signature(mine):
            return True
        status = os.lstat(mine.place)
        return max(status.st_ctime, status.st_mtime) < since

    def _receive(self, store: ContentStore, wants: list[Want]) -> Problems:
        by_part: dict[str, list[list[object]]] = {}
        for want in wants:
            part, _, place = want.place.partition(" ")
            by_part.setdefault(part, []).append([want.digest, want.offset, want.size, segment(place)])
        problems = Problems()
        for part, files in by_part.items():
            for start in range(0, len(files), FILES_PER_STREAM):
                body = {"files": files[start : start + FILES_PER_STREAM]}
                with closing(self._connection.open("POST", f"{self._route}/{part}/files", body)) as answer:
                    problems |= store.receive(answer.stream)
        return problems
