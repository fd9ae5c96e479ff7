"""The folders that a job's command or scripts put on Python's path by themselves."""

import os
import re
from collections.abc import Iterator, Mapping

from jupyter_deque.content.references import code_of

MAX_SCRIPTS = 50
_VALUE = r"""((?:\$\([^\n]*?\)+|"[^"\n]*"|'[^'\n]*'|[^\s;&|"'()])+)"""
_SET = re.compile(rf"\bPYTHONPATH(?:[+]?=| [:+?]?= ){_VALUE}")
_CD = re.compile(rf"\bcd +{_VALUE}")
_SCRIPT = re.compile(r"(?<![\w./+-])[\w./+-]+\.(?:sh|bash|py)\b")
_IN_PYTHON = re.compile(r"\bsys\.path\.(?:append|insert)\(.*")


def import_paths(command: str, scripts: list[str], work_dir: str, variables: Mapping[str, str]) -> list[str]:
    """A path may start from any folder that the job changes to. Scripts that these name are read too."""
    entries, starts = list[str](), {work_dir}
    waiting, seen = [(command, work_dir)], set[str]()
    while waiting:
        text, folder = waiting.pop()
        text = re.sub(r"(?m)^\s*#.*", "", text)
        starts |= {os.path.join(work_dir, to) for value in _CD.findall(text) for to in _paths(value, folder, variables)}
        entries += [path for value in _SET.findall(text) for path in _paths(value, folder, variables)]
        entries += [_added_by(line, folder) for line in _IN_PYTHON.findall(text)]
        named = [os.path.join(start, word) for word in _SCRIPT.findall(text) for start in sorted({folder, *starts})]
        for path in map(os.path.normpath, [*scripts, *named]):
            if path not in seen and len(seen) < MAX_SCRIPTS and os.path.isfile(path):
                seen.add(path)
                waiting.append((code_of(path), os.path.dirname(path)))
    return [os.path.join(start, entry) for entry in entries if entry for start in sorted(starts)]


def _paths(value: str, folder: str, variables: Mapping[str, str]) -> Iterator[str]:
    """What only the running script knows, such as $(dirname $0), most likely is its own `folder`."""
    known = {**variables, "PWD": ".", "PYTHONPATH": ""}
    value = re.sub(r"\$\{PYTHONPATH:[^}]*\}+", "", re.sub(r"\$\(.*?\)+", "${0}", value.replace("$(pwd)", ".")))
    value = re.sub(r"\$\{?(\w+)\}?", lambda name: known.get(name[1], folder), re.sub("[\"']", "", value))
    for path in value.split(":"):
        yield variables.get("HOME", "") + path[1:] if path.startswith("~/") else path


def _added_by(line: str, folder: str) -> str:
    parts = re.findall(r"""["']([^"']+)["']""", line)
    if "__file__" not in line:
        return "/".join(parts)
    ups = len(re.findall(r"\.parent|dirname\(", line)) + sum(map(int, re.findall(r"\.parents\[(\d)\]", line)))
    return "/".join([folder, *[".."] * (ups - 1), *parts])
