"""What a rerun keeps of the job that it repeats."""

import subprocess

import pytest

from tests.support.notebooks import notebook


def rerun(deque, *words):
    result = deque.call("rerun", *words)
    assert result.returncode == 0, result
    return int(result.stdout), result.stderr


@pytest.mark.parametrize("option", ["--after", "--after-any"])
@pytest.mark.parametrize("changes", [[], ["-t", "cpu-small"]])
def test_a_rerun_waits_for_what_the_job_waited_for(common, option, changes):
    first = common.submit("--hold", "--", "true")
    common("cancel", second := common.submit(option, first, "--", "true"))
    again, _ = rerun(common, second, *changes)
    assert common.job(again)["reason"] == f"Waits for job {first} to end."
    common("release", first)
    common.until(again, "succeeded")


def test_a_chain_that_failed_is_mended_by_rerunning_each_job(common):
    first = common.submit("--", f"test -e mended && {common.gate('chain')}")
    second = common.submit("--after", first, "--", "true")
    common.until(second, "cancelled")
    too_soon, said = rerun(common, second)
    assert (common.job(too_soon)["state"], common.job(too_soon)["attempts"]) == ("cancelled", [])
    assert f"deque rerun {first}" in said
    common.until(rerun(common, second, "--after", "")[0], "succeeded")

    common.until(failed_again := rerun(common, first)[0], "failed")
    common.write("mended", "")
    mended, _ = rerun(common, failed_again)
    again, said = rerun(common, second)
    assert (common.job(again)["waits_for"], f"job {mended}" in said) == ([mended], True)
    common.open("chain")
    common.until(again, "succeeded")


def test_a_deleted_predecessor_counts_only_if_it_had_succeeded(common):
    good, bad = common.submit("--", "true"), common.submit("--", "false")
    options = [("--after", good), ("--after-any", bad), ("--after", bad)]
    ran, ran_anyway, cancelled = (common.until(common.submit(*option, "--", "true"))["id"] for option in options)
    common("delete", good, bad)
    for job_id in (ran, ran_anyway):
        again, said = rerun(common, job_id)
        assert "has been deleted" in said
        common.until(again, "succeeded")
    assert f"Job {bad}, which job {cancelled} needed, has been deleted" in common.refused("rerun", cancelled)


@pytest.mark.slow
def test_another_file_runs_in_its_own_folder_unless_one_was_chosen(common):
    for name in ("one/a.ipynb", "two/b.ipynb"):
        common.write(name, notebook("1"))
    script = common.write("two/c.sh", "pwd")
    old, chosen = (common.submit("--hold", *words, "one/a.ipynb") for words in ([], ["--work-dir", "."]))
    for job_id, file, folder in [(old, "two/b.ipynb", "two"), (chosen, "two/b.ipynb", "."), (old, script, "two")]:
        again, said = rerun(common, job_id, "--hold", "--set", f'file="{file}"')
        assert (common.job(again)["spec"]["work_dir"], said) == (str(common.work / folder), "")
        common("cancel", again)
    common("cancel", old, chosen)


def test_a_rerun_takes_a_new_copy_only_if_it_names_its_source_again(common, tmp_path):
    def commit(word):
        common.write("project/src/say.sh", f"echo {word} $(ls)")
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", word]):
            subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words], cwd=top, check=True)

    top = common.work / "project"
    for source in (["--snapshot"], ["--git", top]):
        commit("old")
        first = common.submit(*source, "src/say.sh", cwd=top)
        commit("new")
        for words, said in (([], "old src\n"), (source, "new src\n")):
            common.until(again := int(common("rerun", first, *words, cwd=tmp_path)), "succeeded")
            assert common.log(again) == said
