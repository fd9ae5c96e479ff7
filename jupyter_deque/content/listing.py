"""What is said of a job's files before any of them is sent."""

from itertools import islice
from typing import IO, NamedTuple

from jupyter_deque.content.streams import native, portable, read_rows, send_rows
from jupyter_deque.content.tree import MAX_ENTRIES, Problems, Tree, read_tree, send_tree
from jupyter_deque.model.text import listing, printable

Written = dict[str, str]
"""Each name that a job wrote beside its code, with its name in the output. That is empty for one that it deleted."""


class Listing(NamedTuple):
    tree: Tree
    problems: Problems
    seed: Tree
    """What the folder was given to start with."""
    written: Written | None
    """None unless the job ran in a copy of its code."""


def send_names(stream: IO[bytes], names: dict[str, str]) -> None:
    send_rows(stream, ([portable(name), portable(text)] for name, text in names.items()))


def read_names(stream: IO[bytes]) -> dict[str, str]:
    return {native(str(name)): native(str(text)) for name, text in islice(read_rows(stream), 2 * MAX_ENTRIES)}


def send_written(stream: IO[bytes], written: Written | None) -> None:
    send_rows(stream, [[written is not None]])
    send_names(stream, written or {})


def read_written(stream: IO[bytes]) -> Written | None:
    ((is_there,),) = read_rows(stream)
    written = read_names(stream)
    return written if is_there else None


def send_listing(stream: IO[bytes], found: Listing) -> None:
    send_tree(stream, found.tree)
    send_names(stream, found.problems)
    send_tree(stream, found.seed)
    send_written(stream, found.written)
    stream.flush()


def read_listing(stream: IO[bytes]) -> Listing:
    return Listing(read_tree(stream), read_names(stream), read_tree(stream), read_written(stream))


def shown(name: str) -> str:
    """For a message, which is UTF-8 though a name need not be."""
    return printable(portable(name).encode(errors="surrogateescape").decode(errors="backslashreplace"))[:300]


def in_words(problems: Problems) -> str:
    return listing((f"{shown(name)} ({shown(why)})" for name, why in sorted(problems.items())), 5)
