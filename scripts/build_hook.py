"""A step of the package's build: describe the API, so that the panel can be compiled against it."""

import os
import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class DescribeApi(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not os.environ.get("SKIP_JUPYTER_BUILDER"):
            runpy.run_path(str(Path(self.root, "scripts/describe_api.py")), run_name="__main__")
