"""Links into the team's log search."""

import asyncio
import json
from pathlib import Path
from urllib.parse import unquote

import pytest

from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.telemetry.log_links import LogLinks
from jupyter_deque.model.base import format_time
from jupyter_deque.model.errors import Invalid
from jupyter_deque.node.configuration import settings_from

DISCOVER = (
    "/app/discover#/?_g=(time:(from:'now-24h',to:'now'))"
    "&_a=(columns:!(job.id,message),query:(language:kuery,query:'service.id:%22s3%22'))"
)


@pytest.mark.parametrize(
    ("address", "link"),
    [
        pytest.param("", None, id="no address"),
        pytest.param("https://kib:5601/", "https://kib:5601" + DISCOVER, id="Kibana"),
        pytest.param("https://app/s/ml/app/home#/", "https://app/s/ml" + DISCOVER, id="copied from a space"),
        pytest.param("https://x/?q={query}&t={from}", "https://x/?q=service.id%3A%22s3%22&t=now-24h", id="a query"),
        pytest.param("https://x/{user}/{service}?j={job}", "https://x/a%26b/demo?j=", id="names"),
        pytest.param('https://x/?s={"a":{"b":"{value}"}}', 'https://x/?s={"a":{"b":"s3"}}', id="JSON's braces stay"),
        pytest.param("https://x/jobs/{job}", None, id="only for jobs"),
    ],
)
def test_a_services_link(address, link):
    settings = settings_from(Controller, {"log_search_url": address})
    assert LogLinks(settings.log_search_url).of_service("a&b", "demo", 3) == link


def test_a_name_is_escaped_for_the_query_for_rison_and_for_the_url():
    link = LogLinks("https://kib").of_pool("a'!\"\\&#")
    assert unquote(link).endswith(r"""query:'pool.name:"a!'!!\"\\&#"'))""")
    assert (link.count("&"), link.count("#")) == (1, 1)


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("javascript:alert(1)", "starts with https://"),
        ("https://x/{jobs}", "no placeholder {jobs}. Choose from query, field"),
        ("https://me:pw@x/", "leave the login out"),
    ],
)
def test_a_bad_address_is_refused(address, said):
    with pytest.raises(Invalid) as refused:
        settings_from(Controller, {"log_search_url": address})
    assert said in refused.value.message


def test_a_job_that_has_started_links_to_its_own_time_for_those_who_may_read_it(make_bench):
    bench = make_bench(log_search_url='https://x/#["{value}","{from}","{to}"]')
    first, waiting, since = bench.submit(), bench.submit(), format_time(bench.clock.now)

    def shown():
        return json.loads(unquote(bench.get(f"jobs/{first}")["logs_url"].partition("#")[2]))

    assert shown() == [str(first), since, "now"]
    assert bench.job(waiting)["logs_url"] is None
    assert bench.get(f"jobs/{first}", user="bob")["logs_url"] is None
    bench.later(60)
    bench.end(first)
    assert shown() == [str(first), since, format_time(bench.clock.now + 86400)]


def test_the_lines_of_a_replica_have_what_its_links_ask_for(make_bench, tmp_path):
    bench = make_bench(log_search_url="https://x/{field}/{value}", json_logs=str(tmp_path / "json"))
    service = bench.post("services?name=demo", bench.request())
    job = bench.job(bench.get("services/demo")["log_job"])
    (log := Path(job["output"]).with_name("log")).parent.mkdir(parents=True, exist_ok=True)
    log.write_text("hello\n")
    copier, file = bench.parts.beside[-1], tmp_path / "json/jobs.jsonl"

    async def copy():
        task = asyncio.create_task(copier())
        async with asyncio.timeout(30):
            while not file.read_text():
                await asyncio.sleep(0.01)
        task.cancel()

    bench.run(copy)
    line = json.loads(file.read_text())
    for shown in (service, job, bench.get("pools/default")):
        field, value = shown["logs_url"].split("/")[-2:]
        assert str(line[field]) == value
