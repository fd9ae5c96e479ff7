"""Finds the submitter's conda environments without running conda, which takes seconds."""

import os
from pathlib import Path

from jupyter_deque.submit.shell import Shell

_USUAL_ROOTS = (".conda", "micromamba", ".local/share/mamba", "miniforge3", "miniconda3", "anaconda3", "mambaforge")


def find_conda_environments(shell: Shell, wanted: str) -> dict[str, str]:
    """Each prefix by its name. `wanted` may be a path."""
    variables = shell.variables
    home = Path(variables.get("HOME", "/"))
    roots = [Path(variables[name]) for name in ("MAMBA_ROOT_PREFIX", "CONDA_ROOT") if variables.get(name)]
    if program := variables.get("CONDA_EXE"):
        roots.append(Path(program).parent.parent)
    roots += [*(home / name for name in _USUAL_ROOTS), Path("/opt/conda")]
    listed = os.pathsep.join(variables.get(name, "") for name in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"))
    folders = [*map(Path, filter(None, listed.split(os.pathsep))), *(root / "envs" for root in roots)]
    candidates = [(wanted, Path(shell.resolve(wanted)))] if "/" in wanted else []
    candidates += [(p.name, p) for folder in folders if os.access(folder, os.R_OK) for p in sorted(folder.glob("*"))]
    candidates += [("base", root) for root in roots]
    if os.access(registry := home / ".conda" / "environments.txt", os.R_OK):
        candidates += [(Path(line).name, Path(line)) for line in registry.read_text(errors="replace").splitlines()]
    return {name: str(path) for name, path in reversed(candidates) if os.path.isdir(path / "conda-meta")}
