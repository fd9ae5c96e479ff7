"""Which of a project's files are its source. The rest is data, which an earlier job may be about to write."""

import re
from collections.abc import Collection

MAX_SETTINGS_BYTES = 2**20
MAX_TRACKED = 10_000
MAX_ROOTS = 64
MAX_NAMED_FILES = 300
MAX_STEP_FILES = 1000
MAX_READERS = 1000
MIRROR_VARIABLES = ("DEQUE_CODE_MIRROR", "DEQUE_CODE_TOOLS", "TAR_OPTIONS")
TAR_FOLLOWS_LINKS = " --dereference"
"""Added to TAR_OPTIONS for a job that works among copies of its source, with links to the rest."""
_CODE = (
    ".py .pyi .pyx .pxd .ipynb .sh .bash .zsh .sbatch .slurm .r .jl .m .lua .pl .rb .js .ts .sql "
    ".c .h .cc .cpp .cxx .hpp .cu .cuh .f .f90 .rs .go .java .scala .mk .cmake"
)
_CODE_SUFFIXES = tuple(_CODE.split())
_CODE_NAMES = ("/Makefile", "/Snakefile", "/uv.lock")
_OTHER_SETTINGS = ".conf .gin .jsonnet .libsonnet .json5 .jsonc .prototxt .args .jinja .jinja2 .j2"
SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", *_OTHER_SETTINGS.split())
SAYS_SETTINGS = r"(?i)(?<![a-z])(conf|configs?|cfg|settings|hparams)(?![a-z])"


def is_source(name: str, size: int, also: Collection[str] = ()) -> bool:
    """`also` has the job's main file, and the JSON files that git tracks."""
    if name.lower().endswith(_CODE_SUFFIXES) or f"/{name}".endswith(_CODE_NAMES) or name in also:
        return True
    return (name.lower().endswith(SETTINGS) and size <= MAX_SETTINGS_BYTES) or name.startswith(".git/")


def may_be_result(name: str) -> bool:
    """Of a source file, by its path in the project: it is no code, and that path doesn't say that it holds settings."""
    return name.lower().endswith((*SETTINGS, ".json")) and not re.search(SAYS_SETTINGS, name)
