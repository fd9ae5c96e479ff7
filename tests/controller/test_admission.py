"""What a submission is refused for, and what it is given."""

import pytest

from jupyter_deque.model.health import ENGINE, Finding
from jupyter_deque.model.probe import ProbeResult
from tests.controller.fakes import node


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"gpus": 2}, "--gpus 1"),
        ({"resources": {"cpus": 100}}, "Use --cpus 64"),
        ({"resources": {"gpu_model": "a100"}}, "a100"),
        ({"distributed": {"nodes": 2}}, "Use --nodes 1"),
        ({"command": None}, "There is nothing to run"),
        ({"queue": "defualt"}, 'Did you mean "default"'),
        ({"templates": ["gpu-9"]}, 'There is no template "gpu-9"'),
        ({"environment": {"name": "ml"}}, 'There is no environment "ml"'),
        ({"after": [7]}, "There is no job 7"),
        ({"after_any": ["s7"]}, "There is no sweep s7"),
        ({"sweep": {"lr": "1,2"}}, "Nothing uses lr"),
        ({"sweep": {"n": "1..10001"}, "command": "echo {n}"}, "the most is 10000"),
        ({"samples": 3}, "nothing to sample"),
        ({"kind": "shell"}, "brings its own program"),
        ({"notify_to": ["ada@example.org"]}, "no mail server"),
        ({"notify_to": ["https://example.org/hook"]}, "webhook_prefixes"),
        ({"security_context": {"run_as_user": 5}}, "Only an admin"),
        ({"bind_mounts": [{"host_path": "/etc", "container_path": "/e"}]}, "may not be mounted"),
        ({"source": {"snapshot": True}}, "lacks its snapshot"),
        ({"distributed": {"conf": "a b"}}, "Spark's"),
    ],
)
def test_a_refusal_names_its_cause_and_stores_nothing(bench, spec, words):
    assert words in bench.refusal("POST", "jobs", bench.request(**spec))
    assert [bench.rows(table) for table in ("jobs", "job_sets", "origins")] == [0, 0, 0]


@pytest.mark.parametrize(
    ("queue", "spec", "expected"),
    [
        ({}, {}, "7d"),
        ({"max_time": "2h"}, {}, "2h"),
        ({"max_time": "2h"}, {"time_limit": "1h"}, "1h"),
    ],
)
def test_every_job_has_a_time_limit(bench, queue, spec, expected):
    bench.call("PUT", "queues/default", queue, admin=True)
    assert bench.job(bench.submit(**spec))["spec"]["time_limit"] == expected


def test_a_repeated_key_gives_the_first_answer_and_fits_no_other_request(bench):
    request = bench.request(command="echo {n}", sweep={"n": "1..30"})
    first, again = (bench.post("jobs", request, key="k") for _ in range(2))
    assert [job["id"] for job in first] == [job["id"] for job in again] == list(range(1, 31))
    assert "another request" in bench.refusal("POST", "jobs", bench.request(), key="k")
    assert bench.post("jobs", bench.request(), key="k", user="bob")["id"] == 31


def test_a_sweeps_unmade_jobs_count_toward_a_users_limit(make_bench):
    bench = make_bench(max_jobs_per_user=100)
    bench.sweep(100)
    assert "ada has 100, and this would add 1" in bench.refusal("POST", "jobs", bench.request())
    assert bench.submit(user="bob") == 101


def test_a_job_goes_only_where_its_probe_was_answered_with_yes(make_bench):
    bench = make_bench(node("a"), node("b"))
    bench.backend.answers["a"] = ProbeResult(problem="ada has no account on a.")
    first, second = bench.submit(), bench.submit()
    assert (bench.job(first)["attempts"][0]["tasks"][0]["node"], bench.state(second)) == ("b", "pending")
    del bench.backend.answers["a"]
    bench.later(30)
    assert bench.state(second) == "running"


def test_a_job_that_no_node_will_have_is_refused_in_the_nodes_words(bench):
    bench.backend.answers["one"] = ProbeResult(problem="ada has no account on one.")
    assert bench.refusal("POST", "jobs", bench.request()) == "ada has no account on one."


def test_a_preview_says_what_would_happen_and_stores_nothing(bench):
    bench.submit(time_limit="1h")
    preview = bench.post("previews", bench.request(command="echo {n}", sweep={"n": "1..50"}))
    assert (preview["jobs"], preview["starts_now"], preview["place"], bench.rows("job_sets")) == (50, False, 1, 0)


GIT = {"source": {"git": "/repository"}, "command": None, "file": "train.py"}
YEARLY = "previews/schedules?name=yearly&cron=@yearly"


@pytest.mark.parametrize(
    ("route", "spec", "words"),
    [
        ("previews", GIT | {"bind_mounts": ["/etc:/in"]}, "/etc may not be mounted"),
        ("previews", GIT | {"source": {"git": "/repository", "live": True}}, "can't be live"),
        ("previews", {"source": {"snapshot": True}, "sweep": {"lr": "1,2"}}, "Nothing uses lr"),
        ("previews/jobs/1/rerun", {"environment": {"name": "ml"}}, 'There is no environment "ml"'),
        ("previews/schedules?name=a&cron=0 2 1 13 *", {}, "Bad month"),
        (f"{YEARLY}&timezone=PST", {}, "Name one such as Europe/Oslo"),
        (YEARLY, {"begin": "18:00"}, "Remove --begin"),
        (YEARLY, {"queue": "defualt"}, 'Did you mean "default"'),
        ("previews/services?name=a", {"sweep": {"lr": "1,2"}}, "sweep"),
    ],
)
def test_a_preview_refuses_what_its_route_would(bench, route, spec, words):
    bench.submit()
    assert words in bench.refusal("POST", route, bench.request(**spec))


def test_previews_of_a_repository_a_rerun_and_a_schedule_warn_and_store_nothing(bench):
    first = bench.submit(time_limit="1h")
    spec = GIT | {"environment": {"name": "ml", "requirements": "requirements.txt"}}
    assert bench.post("previews", bench.request(**spec))["warnings"] == [
        'There is no environment "ml", unless the repository has that folder.'
    ]
    unused = {"parameters": {"lr": 1}}
    again = bench.post(f"previews/jobs/{first}/rerun", unused)
    assert (again["spec"]["time_limit"], again["place"]) == ("1h", 1)
    assert again["warnings"] == bench.post(YEARLY, bench.request(**unused))["warnings"]
    assert "01:00" in bench.post("previews/schedules?name=a&cron=0 1 * * *", bench.request())["when"]
    assert again["warnings"][0].startswith("The parameter lr is not used.")
    assert (bench.rows("jobs"), bench.get("schedules")) == (1, [])


def test_a_preview_of_a_job_with_an_image_knows_of_the_container_engine(bench):
    async def examine(node, what):
        return [Finding(check=ENGINE, level="warning", message="docker does not answer.")]

    bench.backend.examine, request = examine, bench.request(environment={"image": "python"})
    preview = bench.post("previews", request)
    assert preview["reason"] == "It could not start on one, whose container engine does not answer."
    assert (preview["starts_now"], bench.post("previews", bench.request())["starts_now"]) == (False, True)
    bench.backend.answers["one"] = ProbeResult(problem="An image needs Docker.")
    bench.later(60)
    assert bench.refusal("POST", "previews", request) == "An image needs Docker."


def test_others_see_what_a_job_holds_and_not_what_it_runs(bench):
    job_id = bench.submit(command="secret", environment={"variables": {"TOKEN": "hunter2"}})
    own, others = (bench.get(f"jobs/{job_id}", user=user) for user in ("ada", "bob"))
    assert (own["spec"]["command"], own["spec"]["environment"]["variables"]) == ("secret", {"TOKEN": "***"})
    assert (others["spec"]["command"], others["output"], others["spec"]["resources"]["gpus"]) == (None, None, 1)
    assert "ada's" in bench.refusal("POST", f"jobs/{job_id}/rerun", user="bob", admin=True)


@pytest.mark.parametrize(
    ("changes", "is_kept"),
    [
        ({"time_limit": "1h"}, True),
        ({"resources": {"gpus": 1, "cpus": 0.25}}, False),
        ({"resources": {"gpus": 1, "cpus": 0.25}, "description": "1 GPU, 0.25 CPUs"}, True),
    ],
)
def test_an_edited_built_in_template_is_not_described_by_its_old_size(bench, changes, is_kept):
    spec = bench.call("GET", "templates/gpu-1")["spec"] | changes
    edited = bench.call("PUT", "templates/gpu-1", {"spec": spec})
    assert edited["spec"].get("description") == (spec["description"] if is_kept else None)
