"""The server extension through what goes wrong around it: restarts, a locked database and sloppy addresses."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from tests.jupyter.lab import HUB_BASE_URL, Lab
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mishaps")]

COUNT = """
import os, time
for line in range(1, 31):
    print(line)
    while line == 15 and not os.path.exists("go"):
        time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    """Not the panel's, since these stop it."""
    with Lab(tmp_path_factory.mktemp("lab"), base_url=HUB_BASE_URL) as lab:
        yield lab


def test_a_log_has_each_line_once_across_a_restart_of_jupyter(lab):
    (lab.root / "count.py").write_text(COUNT)
    job = lab.submit(file="count.py")
    with lab.open("GET", f"deque/api/v1/jobs/{job}/logs?follow=1") as stream:
        before = b"".join(stream.readline() for _ in range(15))
    lab.stop()
    (lab.root / "go").touch()
    assert lab.deque("wait", str(job)).returncode == 0
    lab.start()
    after = lab.api("GET", f"jobs/{job}/logs?follow=1&offset={len(before)}").body
    assert (before + after).decode().split() == [str(line) for line in range(1, 31)]


@pytest.mark.parametrize("slash", ["", "/"])
def test_routes_answer_under_a_hubs_prefix_with_or_without_a_slash_and_never_without_a_token(lab, slash):
    job = lab.submit(command="echo hi")
    assert lab.api("GET", f"jobs/{job}/logs{slash}?follow=1").body == b"hi\n"
    for path in ("jobs", f"jobs/{job}", f"jobs/{job}/logs", f"jobs/{job}/outputs"):
        assert lab.api("GET", path + slash).status == 200
        assert lab.api("GET", path + slash, Authorization="").status == 403
    again = lab.api("POST", f"jobs{slash}", {"command": "pwd"}).json["id"]
    assert lab.log_of(again) == f"{lab.root}\n"


def has_the_database_open(lab):
    with suppress(psutil.NoSuchProcess):
        files = [file.path for child in psutil.Process(lab.pid).children() for file in child.open_files()]
        return str(lab.deque_home / "deque.sqlite") in files
    return False


def test_jupyter_answers_while_the_database_is_locked_and_the_submission_goes_in_once(lab):
    last = lab.submit(command="true")
    lab.log_of(last)
    lab.deque("stop")
    with closing(sqlite3.connect(lab.deque_home / "deque.sqlite")) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN EXCLUSIVE")
        waiting = pool.submit(lab.submit, command="true")
        wait_for(lambda: has_the_database_open(lab), "Jupyter to start a controller")
        assert (lab.request("GET", "api/contents").status, waiting.done()) == (200, False)
        other.close()
        assert waiting.result() == lab.api("GET", "jobs?all=1").json[0]["id"] == last + 1
