"""What is kept of what tasks report, who gets it, and when an exact rerun is refused."""

import pytest

from jupyter_deque.model.probe import ProbeResult
from jupyter_deque.model.provenance import Software
from tests.controller.conftest import ORIGIN
from tests.controller.fakes import node


def software(**packages):
    about = {"python": "3.12.1", "executable": "/v/bin/python", "host": "h", "folders": [], "program": "t.py"}
    return Software(**about, is_main=True, packages=packages)


def test_many_jobs_store_one_list_of_packages_until_the_last_is_deleted(bench):
    ids = range(first := bench.sweep(30), first + 30)
    for job_id in ids:
        bench.end(job_id, software=software(six="1"))
    bench.restart()
    assert (bench.rows("software"), bench.job(ids[-1])["provenance"]["packages"]) == (1, {"six": "1"})
    for job_id in ids:
        assert bench.rows("software") == 1
        bench.call("DELETE", f"jobs/{job_id}")
    assert (bench.rows("software"), bench.rows("records")) == (0, 0)


def test_the_record_is_of_the_latest_attempt_and_outlasts_a_report_that_lacks_it(bench):
    bench.end(job_id := bench.submit(retries=1), 1, software=software(six="1"))
    bench.later(600)
    assert bench.job(job_id)["provenance"]["packages"] == {}
    bench.backend.say(bench.backend.task_of(job_id), software=software(six="2"))
    bench.settle()
    bench.restart()
    bench.end(job_id, software=None, changed_while_running=["a.py"])
    record = bench.job(job_id)["provenance"]
    assert (record["packages"], record["changed_while_running"]) == ({"six": "2"}, ["a.py"])


def test_only_readers_get_a_record_and_no_diff_has_a_secret(bench):
    def secrets(word):
        return {"environment": {"variables": {"KEY": word}}, "distributed": {"framework": "spark", "conf": f"a={word}"}}

    one, other = (bench.submit(hold=True, **secrets(word)) for word in ("hush", "quiet"))
    diff = bench.get(f"jobs/{one}/diff/{other}")
    assert [row["name"] for row in diff["differences"]] == ["KEY", "distributed.conf"]
    assert "hush" not in str(diff)
    assert "quiet" not in str(diff)
    assert bench.get(f"jobs/{one}", user="bob")["provenance"] is None
    own = bench.submit(user="bob")
    assert "ada" in bench.refusal("GET", f"jobs/{own}/diff/{one}", user="bob")


def test_inputs_that_cannot_be_sent_keep_a_job_to_the_nodes_that_see_them(make_bench):
    bench = make_bench(node("blind"), node("seeing"))
    blind = ProbeResult(problem="It does not see the input.", lacks_inputs=True)
    bench.backend.answers["blind"] = blind
    origin = ORIGIN | {"inputs": [{"path": "/data/big"}], "inputs_are_too_large": True}
    request = {"inputs": ["/data/big"], "origin": origin}
    assert bench.job(bench.submit(**request))["attempts"][0]["tasks"][0]["node"] == "seeing"
    assert bench.state(bench.submit(**request)) == "pending"
    bench.backend.answers["seeing"] = blind
    bench.later(60)
    assert bench.refusal("POST", "jobs", bench.request(**request)).endswith(blind.problem)


@pytest.mark.parametrize(
    ("model", "driver", "said"),
    [
        pytest.param("L4", "580", "", id="nothing has changed"),
        pytest.param("L4", "590", "had the driver 580", id="another driver is a warning"),
        pytest.param("A100", "580", "no node has its GPU, L4", id="another GPU is refused"),
    ],
)
def test_an_exact_rerun_and_its_gpu(make_bench, monkeypatch, model, driver, said):
    def with_card(model, driver):
        return node("one", driver=driver).but(gpus=[node("one").gpus[0].but(model=model, pretend=False)])

    monkeypatch.setattr("jupyter_deque.controller.catalog.snapshots.Snapshots.has", lambda *_: True)
    bench = make_bench(with_card("L4", "580"))
    code = {"key": "0" * 64, "roots": ["/work"], "start": {"work_dir": "/work", "python": "python3"}}
    bench.end(job_id := bench.submit(origin=ORIGIN | {"code": code}))
    bench.backend.all = [with_card(model, driver)]
    bench.restart()
    if model == "L4":
        warnings = bench.post(f"jobs/{job_id}/rerun", {"exact": True})["warnings"]
        assert [said in warning for warning in warnings] == ([True] if said else [])
    else:
        assert said in bench.refusal("POST", f"jobs/{job_id}/rerun", {"exact": True})
