"""Writes what the panel is built against: the API's OpenAPI description, and the controls of the job form."""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    sys.path.insert(0, str(ROOT))  # during a build, the package is not installed yet
    from jupyter_deque.controller.api.openapi import describe
    from scripts.job_fields import write_form_table

    write_form_table()
    target = ROOT / "labextension/src/generated/openapi.json"
    target.write_text(json.dumps(describe(), indent=2))


if __name__ == "__main__":
    main()
