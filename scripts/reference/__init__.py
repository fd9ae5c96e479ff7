"""Reads Deque's public surface from its code: as the pages of docs/reference/, and as a list of names to pin.

Each part has `page()`, its Markdown, and `names()`, which yields an owner with the names that it has.
"""

from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "docs/reference"
NOTICE = "<!-- `make reference` writes this page from the code. Change the code, not the page. -->"


def parts() -> dict[str, ModuleType]:
    # Imported late, since they load the table of job options, which `make reference` writes first.
    from scripts.reference import commands, job_fields, python_api, routes, settings

    return {
        "commands.md": commands,
        "job-fields.md": job_fields,
        "settings.md": settings,
        "python.md": python_api,
        "http.md": routes,
    }


def pages() -> dict[str, str]:
    return {name: f"{NOTICE}\n\n{part.page()}\n" for name, part in parts().items()}
