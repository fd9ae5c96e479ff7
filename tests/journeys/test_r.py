"""R, with the real IRkernel."""

import json
import subprocess
from pathlib import Path

import pytest

from jupyter_deque.formats.r_source import defaults_in, r_literal
from tests.support import Deque, need, wait_for
from tests.support.kernels import kernel, template
from tests.support.notebooks import executed, notebook

R_STATE = """
library(tools)
one <- two <- new.env(); none <- NULL; pointer <- new("externalptr"); notes <- file("notes", "w")
login <- list(1, paste("Bearer", Sys.getenv("KEY"))); frame <- data.frame(a = factor("a")); call <- y ~ x
set.seed(1); drawn <- runif(1); set.seed(1)
options(digits = 3, api.key = "mine"); Sys.setenv(MODE = "fast", MY_TOKEN = "hiddenhidden")
saveRDS <- function(...) stop("the user's own")
"""


@pytest.fixture(scope="module")
def deque(tmp_path_factory):
    if subprocess.run([need("Rscript"), "-e", "find.package('IRkernel')"], capture_output=True).returncode:
        pytest.skip("needs R's package IRkernel")
    deque = Deque(tmp_path_factory.mktemp("r"))
    try:
        yield deque.serve("--gpu-ids", "0,1", "--cpus", 8)
    finally:
        deque.close()


def test_defaults_are_read_and_values_are_written_as_r():
    source = "n.iter <- 10L # steps\ntag = 'a#TRUE'\nfast <- TRUE\nsizes <- c(1, 2)\nn == 2"
    assert defaults_in(source) == {"n.iter": "10", "tag": "'a#TRUE'", "fast": "True", "sizes": "[1, 2]"}
    assert r_literal([[1, 2.5], None, True, float("-inf"), '"\\']) == r'list(c(1, 2.5), NULL, TRUE, -Inf, "\"\\")'


@pytest.mark.slow
@pytest.mark.xdist_group("r")
def test_a_script_and_a_notebook_with_parameters_run(deque):
    deque.write("a.R", "cat('got', commandArgs(TRUE), '\\n'); quit(status = 3)")
    job = deque.until(deque.submit("a.R", "x"), "failed")
    assert (job["exit_code"], deque.log(job["id"])) == (3, "got x \n")

    defaults = ("n.iter <- 1\ntag <- 'a'\nfast <- FALSE\nsizes <- c(1)", "parameters")
    cells = defaults, "cat(n.iter * 2, tag, fast, sum(sizes), model$depth)", "stop('enough')"
    content = json.loads(notebook(*cells, kernel=template(deque, "batch", "kernel: ir")))
    content["metadata"] = deque.api("GET", "templates/batch/notebook")["metadata"]
    deque.write("a.ipynb", json.dumps(content))
    given = ("n.iter=4", "tag=007", "fast=TRUE", "sizes=1,2", 'model={"depth": 5}')
    job = deque.until(deque.submit(*(f"-p{one}" for one in given), "a.ipynb"), "failed")
    assert (job["template"], "in cell 3 of 3" in job["reason"], "enough" in job["reason"]) == ("batch", True, True)
    assert executed(job, "a.ipynb").cells[2].outputs[0].text == "8 007 TRUE 3 5"


@pytest.mark.slow
@pytest.mark.xdist_group("r")
def test_a_kernel_lends_is_suspended_and_is_parked(deque):
    deque.api("PUT", "secrets/KEY", {"value": "hunter-secret"})
    with (
        kernel(deque, template(deque, "r", "kernel: ir\nshare_after: 1s\nsecrets: [KEY]")) as run,
        kernel(deque, "deque-gpu-1") as other,
    ):
        assert (
            run.manager.kernel_spec.language == run.reply_to(run.client.kernel_info())["language_info"]["name"] == "R"
        )
        job_id = run("x <- 41; cat(Sys.getenv('DEQUE_JOB_ID'))")
        assert other("print(1)") == "1\n"
        assert "lent its GPUs" in deque.job(job_id)["reason"]
        assert run("cat(x + 1)") == "42"
        run(R_STATE)
        run("%deque suspend")
        deque.until(job_id, "suspended")
        other.close()
        node = deque.job(job_id)["attempts"][0]["tasks"][0]["node"]
        deque.api("POST", f"nodes/{node}/drain")
        deque.until(job_id, "culled")
        deque.api("POST", f"nodes/{node}/resume")
        ran = run.run("one$n <- 2; cat(x, two$n, file_ext('a.b'), runif(1) == drawn, exists('notes'), is.null(none))")
        assert ran.stream("stdout") == "41 2 b TRUE FALSE TRUE"
        assert [line for line in ran.said.splitlines() if line.startswith("Not restored")] == [
            "Not restored: login (it holds the secret KEY).",
            "Not restored: notes (it is a connection).",
            "Not restored: $MY_TOKEN (secrets are not saved).",
            "Not restored: the option api.key (secrets are not saved).",
            "Not restored: the native part of pointer (so it may not work).",
        ]

        assert run("cat(pi, Sys.getenv('MODE'), Sys.getenv('KEY'))") == "3.14 fast ***"
        assert "Parked." in run("%deque park")
        job_id = run("x <- x + 1; cat(Sys.getenv('DEQUE_JOB_ID'))")
        request = run.send("x <- x + 1; file.create('begun'); Sys.sleep(999)")
        wait_for((deque.work / "begun").exists, "the cell to begin")
        deque("cancel", job_id)
        run.read(request)
        deque.until(job_id, "cancelled")
        job_id, x = run("cat(Sys.getenv('DEQUE_JOB_ID'), x)").split()
        assert x == "43"

        save = Path(deque.job(job_id)["output"], "variables.parked")
        assert run.run("x <- 44; mark <- 'after the error'; stop('no')").reply["status"] == "error"
        wait_for(lambda: b"after the error" in save.read_bytes(), "a save between cells")
        run.run("x <- 0; tools::pskill(Sys.getpid(), 9)")
        ran = run.run("cat(x)")
        assert (ran.stream("stdout"), "This save is from between cells" in ran.said) == ("44", True)
        run.manager.restart_kernel()
        run.client.wait_for_ready(60)
        assert run("cat(exists('x'))") == "FALSE"
