"""A controller on a host with or without mounts for users."""

from tests.support import need
from tests.support.deque import BIN


def serve(deque, *, mounts):
    """Without mounts, in a user namespace of its own that allows none, as many hosts and pods do."""
    if not mounts:
        forbid = 'echo 0 >/proc/sys/user/max_mnt_namespaces && exec "$@"'
        deque.command = [need("unshare"), "--user", "--map-root-user", "sh", "-c", forbid, "sh", BIN / "deque"]
    deque.serve("--cpus", "8")
    deque.command = [BIN / "deque"]
    return deque
