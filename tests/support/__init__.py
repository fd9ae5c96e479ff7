"""What many tests share."""

import importlib.util
import shutil

import pytest

from tests.support.deque import Deque
from tests.support.waiting import alive, command_of, wait_for

__all__ = ["HAS_UV", "Deque", "alive", "command_of", "need", "wait_for"]
HAS_UV = bool(importlib.util.find_spec("uv"))  # as in CI. It is faster than pip, but reads no pip.conf.


def need(program):
    """The path of a system program. Without it the test is skipped, which in CI is a failure."""
    return shutil.which(program) or pytest.skip(f"needs {program}")
