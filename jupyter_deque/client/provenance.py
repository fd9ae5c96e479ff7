"""Compares jobs, gives their code back, and tells what has drifted since one ran."""

import os
import subprocess
import tempfile

from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.client.following import Json
from jupyter_deque.content.disk import why
from jupyter_deque.model.errors import Conflict, Invalid
from jupyter_deque.payload.site.deque_software import drift, packages_in
from jupyter_deque.payload.unpack import unpack

PATIENCE_S = 20


def diff(connection: Connection, first: int | str, second: int | str) -> Json:
    return dict(connection.request("GET", f"jobs/{segment(first)}/diff/{segment(second)}"))


def check_out(connection: Connection, job_id: int | str, folder: str) -> list[str]:
    """The paths of the files. The folder must be new or empty, so that nothing in it can be lost."""
    try:
        if os.path.lexists(folder) and os.listdir(folder):
            raise Conflict(f"{folder} is not empty. Name a new folder, so that none of your files is replaced.")
        with tempfile.NamedTemporaryFile(prefix="deque-code-") as archive:
            archive.writelines(connection.open("GET", f"jobs/{segment(job_id)}/code").chunks())
            archive.flush()
            os.makedirs(folder, exist_ok=True)
            unpack(archive.name, folder)
    except (OSError, ValueError) as error:
        raise Invalid(f"Cannot write the code to {folder}: {why(error)}. Choose another folder.") from None
    return sorted(os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)


def software_drift(record: Json) -> list[str]:
    """As far as this computer can tell. What it can't, the job's node checks at the start."""
    if record["image"] or record["host"] != os.uname().nodename or not record["executable"]:
        return []
    if not all(map(os.path.isdir, record["package_folders"])):
        return []  # Deque or uv made it, and will make it again
    before, now = dict(record["packages"]), packages_in(record["package_folders"])[0]
    try:
        ask = [record["executable"], "-I", "-S", "-c", "import sys; print(sys.version.split()[0])"]
        python = subprocess.check_output(ask, text=True, stderr=subprocess.DEVNULL, timeout=PATIENCE_S).strip()
    except (OSError, subprocess.SubprocessError):
        return drift(before, now)
    return drift({"Python": record["python"]} | before, {"Python": python} | now)
