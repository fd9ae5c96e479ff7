"""Writes the API's OpenAPI description where the panel's build turns it into types."""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    sys.path.insert(0, str(ROOT))  # during a build, the package is not installed yet
    from jupyter_deque.controller.api.openapi import describe

    target = ROOT / "labextension/src/generated/openapi.json"
    target.parent.mkdir(exist_ok=True)
    target.write_text(json.dumps(describe(), indent=2))


if __name__ == "__main__":
    main()
