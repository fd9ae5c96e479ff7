"""A kernel that is stopped may save its variables past its grace, for as long as that makes progress."""

import os
import time

LONGEST_SAVE_S = 1800
SILENCE_S = 5


def is_saving(reports: str) -> bool:
    try:
        with open(reports, "rb") as file:
            status = os.fstat(file.fileno())
            tail = os.pread(file.fileno(), 300, max(status.st_size - 300, 0))
    except OSError:
        return False
    return b'"saving"' in tail and time.time() < status.st_mtime + SILENCE_S
