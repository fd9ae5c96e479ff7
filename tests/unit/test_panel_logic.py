"""Runs the panel's own unit tests, which are in labextension/tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.job_fields import ROOT, write_form_table


def run_in_panel(folder, *words):
    if not (ROOT / "labextension/node_modules").is_dir():
        pytest.skip("needs the panel's packages, from `make types`")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # Node is installed beside Python
    done = subprocess.run(words, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_panels_unit_tests_pass():
    write_form_table()
    report = run_in_panel(ROOT / "labextension", "npm", "test", "--no-update-notifier")
    assert re.search(r" pass [1-9]", report), report
