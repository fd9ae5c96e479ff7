"""Someone who follows a page: types its commands and runs its cells, on a controller of their own."""

import re
import subprocess
from contextlib import ExitStack

from tests.manual.pages import deque_calls
from tests.support import wait_for
from tests.support.kernels import kernel
from tests.support.notebooks import notebook

HOST = ("--gpu-ids", "0,1,2,3", "--cpus", "8")
FILES = {
    "train.py": "print('trained')\n",
    "train.ipynb": notebook(("lr = 0.1", "parameters"), "print('trained', lr)"),
}


class Reader(ExitStack):
    def __init__(self, deque):
        super().__init__()
        self._kernel, self._seen = None, set()
        self.use(deque)

    def use(self, deque):
        self.deque = deque
        for name, text in FILES.items():
            deque.write(name, text)
        deque.write("bin/nvidia-smi", "#!/bin/sh\necho GPU $CUDA_VISIBLE_DEVICES\n").chmod(0o755)
        deque.env["PATH"] = f"{deque.work}/bin:{deque.env['PATH']}"

    def gets_id_7_next(self):
        self.deque.api("POST", "jobs", {"command": "true {n}", "hold": True, "sweep": {"n": "1..6"}})
        self._seen |= set(range(1, 8))

    def has_job_7(self, *words):
        """The job that the pages speak of. It is left as it is."""
        self.gets_id_7_next()
        assert self.deque.submit(*words) == 7

    def follow(self, example):
        if example.file:
            self.deque.write(example.file, example.text)
        elif example.kind == "python":
            self.cell(example.text)
        else:
            self._type(example.text)
        self._see_new_jobs_succeed()

    def cell(self, code):
        self._kernel = self._kernel or self.enter_context(kernel(self.deque, "python3"))
        return self._kernel(code)

    def _type(self, line):
        assert re.match(r"(echo \S+ \| |\w+=\$\()?deque |curl (--unix-socket |.* \"\$url\"$)", line), (
            f"Say in tests/manual/not_run.py why not to run: {line}"
        )
        deque, words = self.deque, next(iter(deque_calls(line)), [""])
        if words[0] == "serve":  # these two stay in the foreground
            deque("stop")
            deque.serve(*words[1:])
        elif words[0] == "port-forward":
            assert deque.start(*words).stdout.readline().startswith("http://127.0.0.1:")
        else:
            if "SOCKET" in line:
                line = line.replace("SOCKET", deque.api("GET", "status")["url"].removeprefix("unix://"))
            line = re.sub("^curl", "curl --fail-with-body --noproxy '*'", line)
            if assigned := re.match(r"(\w+)=", line):
                line += f'\nprintf %s "${{{assigned[1]}:?}}"'
            settings = {"env": deque.env, "cwd": deque.work, "capture_output": True, "text": True, "timeout": 200}
            done = subprocess.run(["bash", "-c", line], input="exit\n", **settings)
            assert (done.returncode, "Traceback" in done.stderr) == (0, False), f"{line}\n{done.stdout}{done.stderr}"
            deque.env |= {assigned[1]: done.stdout} if assigned else {}

    def _see_new_jobs_succeed(self):
        """Of a sweep, the first job stands for the rest. A JupyterLab never ends by itself, and must be running."""
        deque = self.deque
        new = [job for job in deque.api("GET", "jobs?all=1") if job["id"] not in self._seen] if deque.pid() else []
        self._seen |= {job["id"] for job in new}
        new = [job for job in new if job["spec"]["kind"] != "service"]  # it goes when the page takes it down
        for job in new:  # newest first
            if job["spec"]["kind"] == "notebook":
                assert job["state"] == "running", job
            elif job["spec"]["begin"]:
                assert job["reason"].startswith("Waits until"), job
            elif job["spec"]["kind"] == "cell":  # its worker may wait for the next
                deque.until(job["id"], "succeeded", "suspended", timeout=200)
            elif job["sweep"] in (None, job["id"]):
                deque.until(job["id"], "succeeded", timeout=200)
            deque.api("POST", f"jobs/{job['id']}/cancel")
        wait_for(lambda: all(deque.job(job["id"])["ended_at"] for job in new), "the page's jobs to end")
