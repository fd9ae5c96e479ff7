"""The program in a pod: today's must run with nothing else, and that of the last release must still be heard."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import zipfile
from functools import partial

from jupyter_deque.backends.kubernetes.program import pack_program
from jupyter_deque.backends.kubernetes.upgrade import copy_here
from jupyter_deque.backends.stager import Stager
from jupyter_deque.backends.staging import Staging
from jupyter_deque.formats.slurm_launchers import COMMANDS
from jupyter_deque.node.accounts import account_of_uid
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.job_folder import JobFolder
from jupyter_deque.protocol.tasks import Order, Place


def test_it_imports_with_the_standard_library_alone(tmp_path):
    zipfile.ZipFile(pack_program(tmp_path).code).extractall(tmp_path / "program")
    modules = ", ".join(f"jupyter_deque.node.{name}" for name in ("pod.host", "keeper.keeper", "lay_out"))
    modules += "".join(f", jupyter_deque.slurm.{name}" for name in COMMANDS if name != "srun")
    modules += ", jupyter_deque.client.code_upload, jupyter_deque.client.sources, pathspec"
    code = f"import sys; sys.path.append(sys.argv[1]); import {modules}"
    result = subprocess.run([sys.executable, "-I", "-S", "-c", code, tmp_path / "program"], capture_output=True)
    assert result.stderr == b""


def test_the_output_of_a_pod_of_protocol_1_comes_back(tmp_path):
    heads = [{"moved": 1, "left": []}, {"name": "work"}, {"name": "last", "link": "/deque/output/work/f"}]
    heads += [{"name": "work/f", "size": 3, "mode": 0o755, "time_ns": 10**18}]
    answer = "".join(f"{json.dumps(head)}\n" for head in heads) + "abc{}\n"
    home, (ours, pods) = JobFolder(tmp_path, "store", place := Place("jobs", "1")), socket.socketpair()
    here = {
        "owner": partial(account_of_uid, os.geteuid()),
        "reserve": int,
        "log": home.log,
        "home": home,
        "store": None,
    }
    staging = Staging(**here, account="", store_there="", files=JobFiles("/deque/output"))

    async def collect():
        order = Order(place=place, node="one", time_limit_s=1)
        stager = Stager(order, staging, "log", partial(asyncio.sleep, 0, ours), lambda: None)
        stager.stand_in = partial(copy_here, staging)
        await stager.fetch_output()

    with pods:
        pods.sendall(answer.encode())
        asyncio.run(collect())
        assert json.loads(pods.recv(1000))["do"] == "get_folder"
    assert (os.readlink(home.output / "last"), (home.output / "last").read_text()) == ("work/f", "abc")
