"""Reads, with the submitter's own rights, what the controller must know of a job's files.

This is on the path of every `deque submit`, so it builds `model.origin.Origin` as plain JSON.
"""

from __future__ import annotations

import io
import os
import sys
import time

from jupyter_deque.content.folder_id import folder_id_of
from jupyter_deque.formats.files import fingerprint, notebook_text, read_file, read_text
from jupyter_deque.formats.paths import check_portable
from jupyter_deque.model.errors import Invalid, refuse
from jupyter_deque.model.raw_spec import is_job_file, is_path, paths_with_dots, text_at
from jupyter_deque.model.text import KERNEL_PREFIX, decode
from jupyter_deque.submit.git import checked_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from jupyter_deque.model.base import Json
    from jupyter_deque.submit.shell import Shell

    T = TypeVar("T")

MAX_FINGERPRINTS = 100


def gather(spec: Json, shell: Shell, on_disk: Callable[[str], str] = str) -> Json:
    """The origin of a job with this spec, typed in this shell. `on_disk` leads into a fetched repository."""
    origin: Json = {"folder": shell.folder, "python": shell.python, "variables": shell.variables, "umask": _umask()}
    origin |= {"time_zone": own_time_zone(), "utc_offset_s": time.localtime().tm_gmtoff}
    folder = shell.resolve(text_at(spec, "work_dir") or ".")
    for known in (shell.folder, folder):
        check_portable(known)
    origin["marks"] = _folder_ids(shell.folder, folder)
    origin["resolved"] = {path: shell.resolve(path) for path in paths_with_dots(spec).values()}
    watched = []
    if name := text_at(spec, "file"):
        check_portable(path := shell.resolve(name))
        if is_job_file(path):
            return origin | {"job_file": {"path": path, "text": read_text(on_disk(path))}}
        origin |= about("file", lambda: _main_file(path, on_disk(path), shell))
        folder = os.path.dirname(path)
        origin["marks"] |= _folder_ids(folder)
        watched = [] if "kernels" in origin or path in shell.scripts else [path]  # these are copied
    if spec.get("command"):
        from jupyter_deque.submit.hydra_scripts import hydra_scripts

        origin["hydra_scripts"] = hydra_scripts(spec, folder, shell, on_disk)
    if name := text_at(spec, "environment", "requirements"):
        from jupyter_deque.submit.requirements import read_requirements

        file = shell.resolve(name)
        lines = about("environment.requirements", lambda: read_requirements(file, shell, on_disk))
        origin["requirements"] = {file: lines}
    if name := text_at(spec, "environment", "name"):
        from jupyter_deque.submit.conda import find_conda_environments

        origin["conda_environments"] = find_conda_environments(shell, name)
        origin["environments"] = about("environment.name", lambda: environment_at(name, shell, on_disk))
    elif "file" in origin or spec.get("kind") == "kernel":
        origin["implied_environment"] = about("file", lambda: _implied(origin.get("file"), folder, shell, on_disk))
    elif spec.get("kind") == "cell" and "DEQUE_TOOLS" in os.environ:  # this kernel's Python has no IPython of its own
        origin["implied_environment"] = next(iter(environment_at(shell.python, shell).values()))
    origin["commit"], git_files = checked_out(on_disk(folder), shell)
    origin["fingerprints"] = {path: fingerprint(path) for path in [*watched, *git_files, *_code_in(folder)]}
    return origin


def about(field: str, read: Callable[[], T]) -> T:
    """A form shows its refusal beside that field."""
    try:
        return read()
    except Invalid as error:
        raise refuse(field, error.message) from None


def environment_at(name: str, shell: Shell, on_disk: Callable[[str], str] = str) -> Json:
    """By its path, as `Origin.resolve` spells that."""
    path = os.path.normpath(os.path.join(shell.folder, os.path.expanduser(name)))
    if not os.path.exists(on_disk(shell.resolve(name))):
        return {path: None}
    from jupyter_deque.submit.own_environments import read_environment

    try:
        return {path: read_environment(name, shell, on_disk)}
    except Invalid:
        if is_path(name):
            raise
        return {}  # a folder that happens to share an environment's name


def _implied(file: Json | None, folder: str, shell: Shell, on_disk: Callable[[str], str]) -> Json | None:
    path, text = (file["path"], file["text"]) if file else ("", "")
    is_script = path.lower().endswith(".py") and "# /// script" in text
    is_on_template = path.lower().endswith(".ipynb") and f'"name": "{KERNEL_PREFIX}' in text and on_disk is str
    if file and not is_script and not is_on_template:
        return None
    from jupyter_deque.submit.own_environments import environment_around, script_environment

    return script_environment(path, text, shell, on_disk) if is_script else environment_around(folder, shell)


def _folder_ids(*folders: str) -> Json:
    return {folder: found for folder in set(folders) if (found := folder_id_of(folder))}


def _main_file(path: str, real_path: str, shell: Shell) -> Json:
    if path in shell.scripts:
        return {"file": {"path": path, "text": shell.scripts[path], "runs_in_place": False}}
    if path.lower().endswith(".ipynb"):
        return {"file": {"path": path, "text": notebook_text(real_path)}, "kernels": find_kernels(shell)}
    if path.lower().endswith(".jar"):
        from jupyter_deque.formats.jar import manifest_of

        return {"file": {"path": path, "text": manifest_of(real_path)}}
    data = read_file(real_path)
    if path.lower().endswith(".py") and b"\0" not in data:
        return {"file": {"path": path, "text": _python_source(data, path), "runs_in_place": True}}
    text = decode(data, path)
    return {"file": {"path": path, "text": text, "runs_in_place": data == text.encode()}}


def own_time_zone() -> str:
    """Such as Europe/Berlin. It may be no zone's name at all."""
    name = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    for _ in range(10):  # link by link, since the last may lead to another name for the same rules
        if "/zoneinfo/" in name or not name.startswith("/") or not os.path.islink(name):
            break
        name = os.path.join(os.path.dirname(name), os.readlink(name))
    return name.rpartition("/zoneinfo/")[2][:100] if name.isascii() else ""


def _umask() -> int:
    # Setting it is the only portable way to read it, and would race with other threads.
    try:
        with open("/proc/self/status") as status:
            return next((int(line.split()[1], 8) for line in status if line.startswith("Umask:")), 0o022)
    except OSError:
        return 0o022


def _python_source(data: bytes, path: str) -> str:
    """As Python will read it, which heeds a `coding` comment."""
    import tokenize

    try:
        return decode(data, path, tokenize.detect_encoding(io.BytesIO(data).readline)[0])
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise Invalid(f"Python cannot read {path}: {error}. Save the file as UTF-8.") from None


def find_kernels(shell: Shell) -> Json:
    """The kernels that Jupyter would find in this shell. Those of the shell's own Python win."""
    from jupyter_client.kernelspec import KernelSpecManager

    manager = KernelSpecManager()
    own = os.path.join(os.path.dirname(os.path.dirname(shell.python)), "share", "jupyter", "kernels")
    manager.kernel_dirs = [own, *manager.kernel_dirs]
    kernels = {}
    for name, found in manager.get_all_specs().items():
        spec, folder = found["spec"], found["resource_dir"]
        argv = [word.replace("{resource_dir}", folder) for word in spec["argv"]]
        if argv and argv[0] in ("python", "python3", "python{}.{}".format(*sys.version_info)):
            argv[0] = shell.python if os.path.dirname(folder) == own else sys.executable
        if argv and "deque" not in spec.get("metadata", {}):  # a template's kernel would queue a second job
            kernels[name] = {"argv": argv, "env": spec.get("env", {}), "language": spec.get("language", "")}
            kernels[name]["display_name"] = spec.get("display_name", "")
    return kernels


def _code_in(folder: str) -> list[str]:
    """The scripts beside a job. A folder full of data is not read to its end."""
    try:
        with os.scandir(folder) as entries:
            found = [e.path for e, _ in zip(entries, range(2000), strict=False) if e.name.endswith((".py", ".sh"))]
    except OSError:
        return []
    return sorted(found)[:MAX_FINGERPRINTS]
