"""What a job wrote is kept: at any size, across nodes, past a long silence, and when it can't be moved at once."""

import os
import shutil
from pathlib import Path

import pytest

from tests.rig.disks import Disk, entering, own_mounts
from tests.support import wait_for
from tests.support.lab import member, public_deque
from tests.support.team import team

pytestmark = pytest.mark.slow
SMALL = ("--gpu-ids", "0", "--cpus", "4")


@pytest.fixture
def lab(idle):
    """Agent `one` doesn't see the submitter's folder."""
    idle.configure(lost_after="1s", retry_backoff="0.1s")
    idle.seen = idle.work.parent / "seen"
    idle.seen.mkdir()
    with team(idle) as lab:
        lab.one = lab.agent("one", *SMALL, "--label", "is=one")
        yield lab


def fetched(deque, job_id):
    deque("fetch", job_id, folder := deque.work.parent / f"fetched-{job_id}")
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def nothing_is_held(agent):
    wait_for(lambda: not list(agent.path(agent.home).glob("jobs/*/*")), lambda: list(agent.path(agent.home).rglob("*")))


def test_a_file_of_over_a_gibibyte_is_kept_and_an_ignored_folder_can_be_written_in(lab):
    deque = lab.deque
    deque.write(".gitignore", "checkpoints/\n")
    deque.write("checkpoints/old", "")
    line = "truncate -s 1200M model.pt; echo end >> model.pt; ls checkpoints; echo 1 > checkpoints/e1"
    deque.until(job_id := deque.submit("--snapshot", "--", line), "succeeded", timeout=200)
    files = {file["path"]: file["size_bytes"] for file in deque.api("GET", f"jobs/{job_id}/outputs")}
    assert files == {"work/model.pt": 1200 * 2**20 + 4, "work/checkpoints/e1": 2}
    assert deque.log(job_id) == "[deque] It ran in a copy of its folder. Its output's work/ has the 2 new files.\n"
    nothing_is_held(lab.one)


def test_a_retry_has_the_last_attempts_files_on_any_node(idle):
    """From a copy on one agent to a copy on another, then to the folder itself, and out to a copy again."""
    idle.configure(retry_backoff="0.1s")
    with team(idle, *SMALL, "--name", "head") as lab:
        for name in ("one", "two"):
            lab.agent(name, *SMALL)
        route = ["one", "two", "head", "one"]
        for name in set(route):
            idle("node", "drain", name)
        line = "echo $DEQUE_NODE | tee -a route.txt >> $DEQUE_OUTPUT/route; echo at $DEQUE_ATTEMPT; "
        line += f"until [ -e {idle.work.parent}/go-$DEQUE_ATTEMPT ]; do sleep 0.02; done; [ $DEQUE_ATTEMPT = 4 ]"
        job_id = idle.submit("--retries", 3, "--output", "out", "--", line)
        for number, name in enumerate(route, 1):
            idle("node", "resume", name)
            idle.until_logged(job_id, f"at {number}")
            idle("node", "drain", name)
            (idle.work.parent / f"go-{number}").touch()
        idle.until(job_id, "succeeded")
        files = fetched(idle, job_id)
        assert files["route"].split() == route
        assert files["work/route.txt"].split() == route


def test_a_job_reads_what_its_predecessors_wrote_wherever_each_ran(idle):
    with team(idle, *SMALL, "--label", "is=head") as lab:
        lab.agent("far", *SMALL, "--label", "is=far")
        idle.write("data.txt", "stale\n")
        idle.write(".gitignore", "cache/\n")
        steps = [
            ("head", "echo head > data.txt; mkdir cache; echo cached > cache/a"),
            ("far", "cat data.txt cache/a; echo far > data.txt; touch -d 2001-01-01 data.txt"),
            ("far", "cat data.txt cache/a"),
            ("head", "cat data.txt"),
        ]
        ids = []
        for node, line in steps:
            ids.append(idle.submit("--label", f"is={node}", *(["--after", ids[-1]] if ids else ["--hold"]), "--", line))
        idle("release", ids[0])
        idle.until(ids[-1], "succeeded")
        said = [[line for line in idle.log(job_id).splitlines() if "[deque]" not in line] for job_id in ids[1:]]
        assert said == [["head", "cached"], ["far", "cached"], ["far"]]
        assert sorted(path.read_text() for path in idle.work.glob("data*.txt")) == ["far\n", "head\n"]

        lines = {node: f"echo {node} > m.pt" for node in ("far", "head")}
        rivals = [idle.until(idle.submit("--label", f"is={node}", "--", lines[node]))["id"] for node in lines]
        for node in ("far", "head"):
            both = idle.submit("--label", f"is={node}", "--after", ",".join(map(str, rivals)), "--", "true")
            assert "each wrote their own m.pt" in idle.until(both, "failed")["reason"]


def test_a_snapshot_gets_what_a_job_in_place_wrote_but_keeps_a_later_correction(deque):
    deque.write("labels.csv", "stale\n")
    in_place = deque.submit("--hold", "--", "echo in place > labels.csv")
    in_copy = deque.submit("--snapshot", "--after", in_place, "--", "cat labels.csv; echo in copy > labels.csv")
    deque("release", in_place)
    deque.until(in_copy, "succeeded")
    deque.write("labels.csv", "corrected\n")
    log = deque.succeed("--snapshot", "--after", in_copy, "--", "cat labels.csv")
    assert (deque.log(in_copy), log.splitlines()[-1], "It keeps its own" in log) == ("in place\n", "corrected", True)


@pytest.mark.parametrize("how", [[], ["--snapshot"]], ids=["in place", "in a copy"])
def test_a_link_that_a_job_made_in_its_folder_leads_a_resumed_job_to_its_own_output(deque, how):
    line = "[ -e last ] || { mkdir $DEQUE_OUTPUT/e1; ln -s $DEQUE_OUTPUT/e1 last; }; echo $DEQUE_JOB_ID >> last/ids"
    deque.until(old := deque.submit("--", line), "succeeded")
    deque.until(new := int(deque("rerun", old, "--resume", *how)), "succeeded")
    assert (fetched(deque, old)["e1/ids"], fetched(deque, new)["e1/ids"]) == ("1\n", "1\n2\n")


def test_predecessors_that_disagree_fail_the_job_and_are_not_deleted_before_it(deque):
    first, second = (deque.submit("--snapshot", "--", f"echo {word} > a.txt; echo same > b.txt") for word in "xy")
    deque("wait", first, second)
    both = deque.submit("--snapshot", "--hold", "--after", f"{first},{second}", "--", "true")
    assert f"Job {both} needs the files" in deque.refused("delete", first)
    deque("release", both)
    assert (
        f"jobs {first} and {second}, which it waited for, each wrote their own a.txt"
        in deque.until(both, "failed")["reason"]
    )


def test_resuming_a_job_that_never_ran_goes_on_from_the_one_that_it_was_to_resume(deque):
    deque.until(first := deque.submit("--", "echo ran >> $DEQUE_OUTPUT/f; cat $DEQUE_OUTPUT/f"))
    deque("cancel", second := int(deque("rerun", first, "--resume", "--hold")))
    assert deque.log(deque.until(int(deque("rerun", second, "--resume")), "succeeded")["id"]) == "ran\nran\n"


def test_a_job_gets_the_json_that_its_predecessor_wrote_though_git_tracks_it(deque):
    for name in ("config.json", "result.json"):
        deque.write(name, "old\n")
    assert not os.system(f"cd {deque.work} && git init -q && git add config.json")
    deque.until(first := deque.submit("--snapshot", "--", "echo new | tee config.json > result.json"), "succeeded")
    assert deque.succeed("--snapshot", "--after", first, "--", "cat config.json result.json") == "new\nnew\n"


def away_while_it_finishes(lab, *words):
    """A job whose agent is away until Deque has given its attempt up."""
    deque = lab.deque
    line = f"echo began $DEQUE_ATTEMPT; until [ -e {deque.seen}/go ]; do sleep 0.02; done; "
    line += "echo $DEQUE_ATTEMPT | tee beside > $DEQUE_OUTPUT/result; echo ended $DEQUE_ATTEMPT"
    line += """; echo '{"metrics": {"loss": '$DEQUE_ATTEMPT'}}' >> $DEQUE_REPORTS"""
    deque.until_logged(job_id := deque.submit("--time", "4s", "--grace", "1s", *words, "--", line), "began 1")
    lab.one.kill()
    (deque.seen / "go").touch()
    wait_for(lambda: deque.job(job_id)["attempts"][0]["outcome"] == "lost", lambda: deque.job(job_id))
    return job_id


@pytest.mark.parametrize("retries", [0, 1])
def test_a_late_result_counts_and_cancels_a_retry_that_has_not_started(lab, retries):
    deque, job_id = lab.deque, away_while_it_finishes(lab, "--retries", retries, "--metric", "loss")
    assert deque.job(job_id)["state"] == ("pending" if retries else "failed")
    lab.restart_controller()
    lab.one.start()
    wait_for(lambda: deque.job(job_id)["state"] == "succeeded", lambda: deque.job(job_id))
    assert [attempt["outcome"] for attempt in deque.job(job_id)["attempts"]] == ["succeeded"]
    assert deque.log(job_id).startswith("began 1\nended 1\n")
    assert (deque.json("history", job_id), deque.job(job_id)["score"]["best"]) == ([{"loss": 1}], 1)
    assert fetched(deque, job_id) == {"result": "1\n", "work/beside": "1\n"}
    nothing_is_held(lab.one)


def test_a_late_attempt_is_kept_beside_the_one_that_followed_it(lab):
    deque, job_id = lab.deque, away_while_it_finishes(lab, "--retries", 1)
    lab.agent("two", *SMALL)
    deque.until(job_id, "succeeded")
    lab.one.start()
    wait_for(lambda: "attempt-1/" in deque.job(job_id)["attempts"][0]["reason"], lambda: deque.job(job_id))
    assert deque.json("history", job_id) == [{"loss": 1}, {"loss": 2}]
    files = fetched(deque, job_id)
    assert "began 1\nended 1\n" in files.pop("attempt-1.log")
    assert files == {"result": "2\n", "work/beside": "2\n", "attempt-1/result": "1\n", "attempt-1/work/beside": "1\n"}
    assert ("ended 2\n" in deque.log(job_id), "ended 1\n" in deque.log(job_id)) == (True, True)
    nothing_is_held(lab.one)


def test_fetch_says_what_it_lacks_and_a_removed_node_hands_it_over_when_it_joins_again(lab):
    deque, job_id = lab.deque, away_while_it_finishes(lab)
    assert "Copied 0 files. What job 1 last wrote is on one, which does not answer" in deque.refused(
        "fetch", job_id, "a"
    )
    deque("node", "remove", "one")
    assert "which has been removed" in deque.refused("fetch", job_id, "a")
    assert lab.one.launch().process.wait(60) == 4
    lab.one.start()
    wait_for(lambda: deque.job(job_id)["state"] == "succeeded", lambda: deque.job(job_id))
    assert fetched(deque, job_id) == {"result": "1\n", "work/beside": "1\n"}


def test_deleting_a_job_frees_what_its_node_still_holds(lab):
    lab.deque("delete", away_while_it_finishes(lab))
    nothing_is_held(lab.one.start())


def test_a_file_that_cannot_be_read_is_named_and_stays_on_its_node_for_a_later_fetch():
    with public_deque() as admin, team(admin, "--shared", "--no-local", apart=False) as lab, member(admin) as ada:
        one = lab.agent("one", *SMALL)
        line = f"echo a > $DEQUE_OUTPUT/good; echo b > $DEQUE_OUTPUT/model.pt; echo up; {ada.gate('a')}"
        admin.until_logged(job_id := ada.submit("--retries", 1, "--", line), "up")
        (file,) = one.home.glob("jobs/*/*/output/model.pt")
        shutil.chown(file, "root")
        file.chmod(0o600)
        ada.open("a")
        job = admin.until(job_id, "failed")
        assert len(job["attempts"]) == 1
        assert "could not be saved: model.pt (Permission denied). They are still on one." in job["reason"]
        assert "Copied 1 file. Could not be copied: model.pt (Permission denied)." in ada.call("fetch", 1, "out").stderr

        assert "has files of 1 job (1) that have not come back" in admin.refused("node", "remove", "one")
        assert "can't be resumed yet" in ada.refused("rerun", job_id, "--resume")

        one.kill()
        (file,) = one.start().home.glob("jobs/*/*/output/model.pt")
        file.chmod(0o644)
        ada("fetch", job_id, "out")
        assert (ada.work / "out/model.pt").read_text() == "b\n"
        wait_for(lambda: admin.job(job_id)["state"] == "succeeded", lambda: admin.job(job_id))
        nothing_is_held(one)

        shutil.chown(kept := Path(job["output"], "good"), "root")
        kept.chmod(0o600)
        assert "output/good (Permission denied)" in admin.call("backup", "b.tar").stderr


def test_an_output_that_the_controller_has_no_space_for_waits_on_its_node_and_can_be_fetched(idle):
    with own_mounts() as pid:
        idle.command = [*entering(pid), "env", "-C", idle.work, *idle.command]
        disk = Disk(pid, idle.home, 2**28)
        idle.connection.home = f"/proc/{pid}/root{idle.home}"
        with team(idle, apart=False) as lab:
            lab.agent("one", *SMALL)
            job_id = idle.submit("--gpus", 1, "--", "truncate -s 300M $DEQUE_OUTPUT/model.pt")
            wait_for(lambda: "model.pt (No space left" in idle.job(job_id)["reason"], lambda: idle.job(job_id))
            assert idle.succeed("--gpus", 1, "--", "echo its GPU is free") == "its GPU is free\n"
            idle("fetch", job_id, "out")
            assert (idle.job(job_id)["state"], (idle.work / "out/model.pt").stat().st_size) == ("running", 300 * 2**20)
            assert disk._resize(2**30)
            idle.until(job_id, "succeeded")


def test_a_gangs_ranks_that_write_one_name_both_keep_their_file(lab):
    lab.agent("two", *SMALL)
    line = "echo $DEQUE_RANK > $DEQUE_OUTPUT/rank.txt; echo same > $DEQUE_OUTPUT/same.txt"
    lab.deque.until(job_id := lab.deque.submit("--nodes", 2, "--", line), "succeeded")
    assert sorted(fetched(lab.deque, job_id).values()) == ["0\n", "1\n", "same\n"]
