"""What many tests share."""

import shutil

import pytest

from tests.support.deque import Deque
from tests.support.waiting import alive, wait_for

__all__ = ["Deque", "alive", "need", "wait_for"]


def need(program):
    """The path of a system program. Without it the test is skipped, which in CI is a failure."""
    return shutil.which(program) or pytest.skip(f"needs {program}")
