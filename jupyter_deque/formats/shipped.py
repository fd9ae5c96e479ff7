"""The files that come with Deque."""

from pathlib import Path


def shipped_folder() -> Path:
    """`templates/`, which a wheel carries inside the package and a checkout beside it."""
    package = Path(__file__).resolve().parent.parent
    return package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
