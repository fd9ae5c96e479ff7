import time

import psutil

PATIENCE_S = 120  # beside three other tests on two cores, a step can take ten times its own time


def wait_for(condition, what, timeout=PATIENCE_S):
    """The first true value of `condition()`. `what` may be a function, to describe the state at the end."""
    began_at = time.monotonic()
    while not (value := condition()):
        if (waited_s := time.monotonic() - began_at) > timeout:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(min(0.02 + waited_s / 10, 0.2))  # asking takes CPU from what is waited for
    return value


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def command_of(process):
    """Empty for one that has ended since it was listed."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []
