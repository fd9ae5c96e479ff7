"""usage: COUNT PATH... COMMAND... Runs the command with those paths mounted read-only, where the host allows that."""

import os
import signal
import sys

from jupyter_deque.node.submitted import namespace


def main() -> None:
    count = int(sys.argv[1])
    paths, argv = sys.argv[2 : 2 + count], sys.argv[2 + count :]

    def mount_all() -> None:
        for path in writable:
            namespace.bind(path, path, read_only=True)

    # A namespace costs a user `sudo`, so there is none where modes are enough.
    if writable := [path for path in paths if os.access(path, os.W_OK)]:
        namespace.try_mounts(mount_all)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the job would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execvp(argv[0], argv)
