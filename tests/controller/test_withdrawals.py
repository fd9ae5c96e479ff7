"""What a restored database still grants."""

from contextlib import closing

import pytest

from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.job_table import JobTable
from jupyter_deque.controller.store.withdrawals import former_database, withdraw_access
from tests.controller.test_services import Demo, _no_port  # noqa: F401


def granted(bench):
    service = bench.get("services/ada/demo")
    return {
        "tokens": sorted(token["user"] for token in bench.get("tokens", admin=True)),
        "readers": bench.get("jobs/1/share")["readers"],
        "allow": service["allow"],
        "allow in its form": service["spec"]["service"]["allow"],
        "service tokens": len(service["tokens"]),
        "template": [name for name in bench.get("templates/ada/mine")["users"] if name != "ada"],
    }


@pytest.mark.parametrize(("has_former", "left"), [(True, ["bob"]), (False, [])])
def test_access_that_was_withdrawn_since_stays_so(make_bench, tmp_path, has_former, left):
    bench, both = make_bench(), ["bob", "eve"]
    bench.post(f"jobs/{bench.submit()}/share", {"add": both})
    Demo(bench, service={"allow": both})
    bench.call("PUT", "templates/mine", {"spec": {}, "users": both})
    tokens = [bench.post("tokens", {"user": user}, admin=True)["id"] for user in both]
    service_tokens = [bench.post("services/ada/demo/tokens")["id"] for _ in both]
    job_token, reports = bench.active.records[1].token, dict(bench.backend.said)
    (restored := tmp_path / "restored").mkdir()
    bench.database.copy_to(restored / "deque.sqlite")
    (restored / bench.database.key.name).write_bytes(bench.database.key.content)

    bench.call("DELETE", f"tokens/{tokens[1]}", admin=True)
    bench.end(1)
    bench.post("jobs/1/share", {"remove": ["eve"]})
    bench.call("PATCH", "services/ada/demo", {"allow": ["bob"]})
    bench.call("DELETE", f"services/ada/demo/tokens/{service_tokens[1]}")
    bench.call("PUT", "templates/mine", {"users": ["bob"]})
    with closing(Database(restored / "deque.sqlite")) as database:
        with pytest.raises(ValueError, match="or older"), former_database(restored, bench.database, tmp_path):
            pass
        with former_database(bench.home, database, tmp_path) as former:
            withdraw_access(database, former if has_former else None)
        assert JobTable(database).get(1).token != job_token
    bench.home, bench.backend.said = restored, reports
    bench.restart()
    now = granted(bench)
    assert now == dict.fromkeys(now, left) | {"service tokens": len(left)}
