"""Schedules with a real controller, whose runs come with no client there."""

import time
from contextlib import closing

import pytest

from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.origins import Origins
from jupyter_deque.controller.store.schedules import ScheduleTable
from tests.support import wait_for
from tests.support.notebooks import notebook
from tests.support.team import team

pytestmark = pytest.mark.slow
FLOW = """
steps:
  make: {file: make.py, sweep: {n: [1, 2]}, args: ['{n}']}
  read: {file: read.ipynb, after: [make]}
"""


def far_off():
    """A cron line whose next instant no test lives to see."""
    return f"0 2 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *"


def stay_down_for_years(deque):
    """As if it had been killed three years ago. The last schedule is due only a moment after its return."""
    deque.kill_controller()
    with closing(Database(deque.home / "deque.sqlite")) as database:
        table = ScheduleTable(database, Origins(database))
        *missed, last = table.all()
        for schedule in missed:
            table.put(schedule.but(due_at=schedule.due_at - 3 * 365 * 86400))
        table.put(last.but(due_at=int(time.time()) + 3))


def runs(deque, name):
    def ended():
        found = deque.api("GET", f"schedules/{name}")["runs"]
        return found and found[0]["state"] in ("succeeded", "failed", "cancelled") and found

    return wait_for(ended, lambda: deque("schedule", "show", name), timeout=200)


def test_missed_runs_are_made_up_once_with_the_code_as_it_was_set(idle):
    idle.configure(retry_backoff="0.1s")
    idle.write("make.py", "import helper; print(helper.WORD)")
    idle.write("helper.py", "WORD = 'as set'")
    idle.write("read.ipynb", notebook("import os; print(len(os.listdir(os.environ['DEQUE_INPUTS'])), 'input')"))
    idle.write("flow.yaml", FLOW)
    with team(idle, "--cpus", "4", apart=False) as lab:
        lab.agent("one", "--cpus", "4", "--label", "place=one")
        idle("schedule", "set", "flow", far_off(), "flow.yaml", "--timezone", "Europe/Oslo")
        idle(
            "schedule", "set", "live", far_off(), "--live", "--name", "own", "--label", "place=one", "make.py", "--live"
        )
        idle("schedule", "set", "plain", "@yearly", "--", "python", "make.py", env={"TZ": "Asia/Tokyo"})
        idle("schedule", "set", "plain", far_off())
        idle.write("helper.py", "WORD = 'edited'")
        assert "one pair of quotes" in idle.refused("schedule", "set", "bad", "0", "2", "make.py")
        stay_down_for_years(idle)
        idle.serve(*idle.flags)

        (flow,), (live,), (plain,) = (runs(idle, name) for name in ("flow", "live", "plain"))
        assert (flow["state"], idle("logs", flow["id"]).count("as set\n")) == ("succeeded", 2)
        assert (idle.log(live["id"]), idle.log(plain["id"]).splitlines()[-1]) == ("edited\n", "as set")
        assert [idle.job(live["id"])["spec"][field] for field in ("name", "args")] == ["own", ["--live"]]

        idle.kill_controller()
        idle.serve(*idle.flags)
        again = int(idle("schedule", "run", "plain"))
        assert [run["id"] for run in runs(idle, "plain")] == [again, plain["id"]]
        assert [len(runs(idle, name)) for name in ("flow", "live")] == [1, 1]
        shown = idle("schedule", "show", "plain")
        assert ("At 02:00 on" in shown, shown.count("02:00 JST (in"), "as it was when" in shown) == (True, 5, True)


def test_an_update_takes_the_edits_and_keeps_the_rest(deque):
    shows = "import os; print('{}', *(os.environ.get(name) for name in ('TOK', 'GONE', 'OF_THE_SHELL')))"
    deque.write("in/main.py", shows.format("old"))
    deque.write("dd/a.txt", "a")
    options = ["--retries", "2", "-e", "TOK=x", "-e", "GONE=y", "--input", "dd", "-p", "lr=0.01"]
    deque("schedule", "set", "it", far_off(), *options, "in/main.py", "{lr}", env={"OF_THE_SHELL": "z"})
    main = deque.write("in/main.py", shows.format("new"))
    deque("schedule", "update", "it", "--without", "GONE", "--retries", "1", cwd=main.parent)
    shown = deque("schedule", "show", "it")
    assert [line for line in ("retries: 1", "lr=0.01", "inputs: dd", "TOK=***") if line not in shown] == []
    deque.until(job := int(deque("schedule", "run", "it")), "succeeded")
    assert deque.log(job) == "new x None z\n"

    deque.write("late.sh", "#!/bin/sh\n#SBATCH -b 18:00\ntrue")
    deque.write("late.yaml", "begin: '18:00'\nsteps: {one: {command: 'true'}}")
    for words, said in [
        (["@daily", "late.sh"], "Remove `begin`"),
        (["@daily", "late.yaml"], "begin"),
        (["@daily", "in/main.py", "--overlap=skip"], "Put it before"),
        (["in/main.py"], "is no cron line"),
    ]:
        assert said in deque.refused("schedule", "set", "bad", *words)
    deque("schedule", "delete", "it")


def test_a_run_whose_folder_is_gone_is_not_said_to_have_run(deque):
    main = deque.write("before/main.py", "print('ran')")
    deque("schedule", "set", "it", far_off(), "--hold", "main.py", cwd=main.parent)
    job = int(deque("schedule", "run", "it"))
    deque("schedule", "delete", "it")
    main.parent.rename(main.parent.with_name("after"))
    deque("release", job)
    assert deque.until(job, "failed")["provenance"]["changed_while_running"] == []
    assert "while the job ran" not in deque.log(job)


def test_code_that_is_newer_than_a_schedule_is_kept_from_its_runs(deque):
    shows = "import glob, model; print(model.WORD, *sorted(glob.glob('*/*.*')), file=open('seen.txt', 'w'))"
    folder = deque.write("project/main.py", shows).parent
    for name, text in {
        "model.py": "WORD = 'as set'",
        "conf/a.yaml": "",
        "out/a.yaml": "",
        ".dequeignore": "made_*\n",
    }.items():
        deque.write(f"project/{name}", text)
    deque("schedule", "set", "it", far_off(), "main.py", cwd=folder)
    for name in (
        "glob.py",
        "model/__init__.py",
        "conf/b.py",
        "conf/b.yaml",
        "out/b.yaml",
        "conf/made_c.py",
        "conf/data.csv",
    ):
        deque.write(f"project/{name}", "raise SystemExit('work in progress')")
    job = int(deque("schedule", "run", "it"))
    deque("schedule", "delete", "it")
    assert deque.until(job, "succeeded")["provenance"]["new_source"] == ["out/b.yaml"]
    assert "out/b.yaml (since its schedule was set)" in deque("show", job)
    seen = [word for word in (folder / "seen.txt").read_text().split() if "__pycache__" not in word]
    assert seen == ["as", "set", "conf/a.yaml", "conf/data.csv", "conf/made_c.py", "out/a.yaml", "out/b.yaml"]
    assert "sees them as they are: out/b.yaml." in deque.log(job)
    assert (folder / "glob.py").exists()


def test_a_step_sees_the_code_that_the_one_before_it_wrote_at_each_run(deque):
    flow = "steps: {make: {file: make.py}, use: {file: use.py, after: [make]}}"
    files = {"flow.yaml": flow, "make.py": "open('made.py', 'w').write('')", "use.py": "import made"}
    folder, *_ = [deque.write(f"generating/{name}", text).parent for name, text in files.items()]
    deque("schedule", "set", "it", far_off(), "flow.yaml", cwd=folder)
    for _ in range(2):
        deque("wait", deque("schedule", "run", "it").strip())
    deque("schedule", "update", "it")
    deque("wait", deque("schedule", "run", "it").strip())
    deque("schedule", "delete", "it")
