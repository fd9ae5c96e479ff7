"""An init container's command: it makes a pod's folders on its claims, as the pod's own uid.

The kubelet would make them as root, with the claim's mode, and fsGroup does nothing on most shared volumes.
"""

import errno
import json
import os
import stat
import sys
import time
from contextlib import suppress


def make(root: str, sub_path: str) -> None:
    """With the claim's own mode, so that one that is open to several uids stays so. No link is followed."""
    mode = stat.S_IMODE(os.stat(root).st_mode) | stat.S_IRWXU
    folder = os.open(root, os.O_PATH)
    for name in filter(None, sub_path.split("/")):
        with suppress(FileExistsError):
            os.mkdir(name, mode, dir_fd=folder)
        folder = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    if not os.access(os.path.join(root, sub_path), os.W_OK | os.X_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def explain(claim: str, root: str, sub_path: str, error: OSError) -> str:
    cause = f"Its pod cannot write in {sub_path} on the claim {claim}: {error.strerror}."
    if not isinstance(error, PermissionError):
        return f"{cause} Have an admin look at that volume, or give the pool another --claim."
    nearest = os.path.join(root, sub_path)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    found, ids = os.stat(nearest), f"{os.getuid()}:{os.getgid()}"
    where = "The claim's top folder" if nearest == root else f"The folder {os.path.relpath(nearest, root)}"
    return (
        f"{cause} {where} belongs to {found.st_uid}:{found.st_gid} with mode {stat.S_IMODE(found.st_mode):04o}, "
        f"and the pod runs as {ids}. Have an admin give it to {ids} or open it to that group, or set --run-as-user."
    )


def refuse(message: str, termination_log: str) -> None:
    with open(termination_log, "w") as file:
        json.dump({"result": {"cause": "not_started", "message": message, "ended_at": time.time()}}, file)
    sys.exit(1)


def main(folders: str, termination_log: str, data: list[str]) -> None:
    """`data` must be there already. For a missing folder, the kubelet would mount an empty one."""
    os.umask(0)
    for claim, root, sub_path, is_needed in json.loads(folders):
        try:
            make(root, sub_path)
        except OSError as error:
            if is_needed:  # otherwise a job may only read there, and the kubelet has its own try
                refuse(explain(claim, root, sub_path, error), termination_log)
    if not all(map(os.path.exists, data)):
        refuse("Its data sets were fetched, but are no longer on its pool's claim. Run it again.", termination_log)


if __name__ == "__main__":
    main(sys.argv[-1], "/dev/termination-log", sys.argv[1:-1])
