"""The output of a pod that was started before an upgrade. It runs the program that it was given, of protocol 1."""

import os
from typing import IO, Any

from jupyter_deque.backends.folders import Calls, Folder, confirm
from jupyter_deque.backends.staging import Staging
from jupyter_deque.content.streams import read_chunks, read_line
from jupyter_deque.node.accounts import acting_as
from jupyter_deque.node.folders import remove_tree
from jupyter_deque.node.job_files import JobFiles


def copy_here(staging: Staging, calls: Calls, pod: Folder) -> Folder:
    """A folder on this host that stands for the pod's."""
    kept = staging.kept()
    copy = f"{kept.files.scratch}/{os.path.basename(staging.log)}-output"
    calls.prepare(kept, kept.files.scratch)
    with calls.call(pod, "get_folder", path=pod.files.output, copy_of_code="/deque/source") as stream:
        confirm(stream)
        with acting_as(staging.owner()):
            remove_tree(copy)
            os.mkdir(copy)
            while head := read_line(stream):
                _write(copy, head, stream)
    return Folder(kept.open_file_server, kept.account, JobFiles(copy, moved_from={copy: pod.files.output}))


def _write(folder: str, head: dict[str, Any], stream: IO[bytes]) -> None:
    path = os.path.join(os.path.realpath(folder), head["name"])
    if os.path.realpath(path) != path or head["name"].startswith("/"):
        raise ValueError(f"{head['name']!r} leads outside its folder")
    if "link" in head:
        os.symlink(head["link"], path)
    elif "size" in head:
        with open(path, "xb") as file:
            file.writelines(read_chunks(stream, head["size"]))
        os.chmod(path, head["mode"] & 0o777)
        os.utime(path, ns=(head["time_ns"], head["time_ns"]))
    else:
        os.mkdir(path)
