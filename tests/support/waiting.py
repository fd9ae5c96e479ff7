import time

import psutil


def wait_for(condition, what, timeout=60):
    """The first true value of `condition()`. `what` may be a function, to describe the state at the end."""
    give_up_at = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > give_up_at:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
