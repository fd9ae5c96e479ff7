"""Reads an environment's file so that it means the same on any node, and in any folder."""

import os
from pathlib import Path

from jupyter_deque.formats.environments import is_conda_file, read_conda_file
from jupyter_deque.formats.files import read_text
from jupyter_deque.formats.paths import absolute
from jupyter_deque.formats.yaml_file import write_yaml
from jupyter_deque.submit.requirements import read_pip_list, read_requirements
from jupyter_deque.submit.shell import Shell


def read_environment_file(file: str) -> tuple[str, list[str]]:
    """Its text, and the warnings that name lines which that text no longer has."""
    path = absolute(file)
    text, folder = read_text(path), os.path.dirname(path)
    if not is_conda_file(text, path):
        return read_requirements(path, Shell())["text"], []
    data, warnings = read_conda_file(text, file, lambda lines: read_pip_list(lines, folder))
    if "channels" in data:
        data["channels"] = [
            Path(absolute(channel, folder)).as_uri() if channel.startswith(".") else channel
            for channel in data["channels"]
        ]
    return write_yaml(data), warnings
