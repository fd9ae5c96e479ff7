"""Tells whether a folder has gained or lost source. Jobs write results there all the time, and those don't count."""

import os
from binascii import crc32
from itertools import islice

from jupyter_deque.content.stamps import stamp_of
from jupyter_deque.model.source_files import is_source

MAX_ENTRIES = 50_000


def folder_stamps(folder: str) -> tuple[str, int]:
    return stamp_of([folder]), _names_stamp(folder)


def is_listed_alike(folder: str, stamp: str, names_stamp: int) -> bool:
    return stamp_of([folder]) == stamp or _names_stamp(folder) == names_stamp


def _names_stamp(folder: str) -> int:
    try:
        with os.scandir(folder) as entries:
            return sum(crc32(os.fsencode(entry.name)) for entry in islice(entries, MAX_ENTRIES) if _matters(entry))
    except OSError:
        return -1


def _matters(entry: os.DirEntry[str]) -> bool:
    if entry.is_file(follow_symlinks=False):
        return is_source(entry.name, 0) or entry.name.endswith("ignore")
    return entry.name != "__pycache__"
