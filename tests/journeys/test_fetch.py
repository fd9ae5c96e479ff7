"""`deque fetch`, and its Python twin."""

import hashlib
import io
import os

import pytest

from jupyter_deque import Client, DequeError
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.fetching import fetch


def run(deque, line, *words):
    job_id = deque.submit(*words, "--", f"cd $DEQUE_OUTPUT; {line}")
    return deque.until(job_id, "succeeded")["id"]


def texts(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def client_of(deque):
    client = Client()
    client._connection = deque.connection
    return client


def test_it_replaces_only_what_is_older_than_the_job_or_came_from_an_earlier_fetch(common, tmp_path):
    for name in ("older", "edited", "moved here"):
        (tmp_path / name).write_text("before")
    first = run(common, "for f in older edited fetched retouched; do echo one > $f; done")
    second = run(common, "for f in older edited fetched retouched made; do echo two > $f; done")
    (tmp_path / "edited").write_text("mine")
    result = common.call("fetch", first, tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"Copied 3 files. Left as they are, since they were changed here: {tmp_path}/edited." in result.stderr

    (tmp_path / "retouched").write_text("mine")
    (tmp_path / "moved here").rename(tmp_path / "made")  # with its old time
    with pytest.raises(DequeError, match="overwrite=True") as refusal:
        client_of(common).job(second).fetch(tmp_path)
    assert refusal.value.details["kept"] == [str(tmp_path / name) for name in ("edited", "made", "retouched")]
    assert texts(tmp_path) == {
        "older": "two\n",
        "fetched": "two\n",
        "edited": "mine",
        "retouched": "mine",
        "made": "before",
    }
    common("fetch", second, tmp_path, "--overwrite")
    assert set(texts(tmp_path).values()) == {"two\n"}


def test_it_writes_through_no_link_and_removes_no_folder(common, tmp_path):
    for name in ("out/file", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "out/file/mine").write_text("mine")
    (tmp_path / "out/folder").symlink_to(tmp_path / "elsewhere")
    job_id = run(common, "echo a > file; mkdir folder; echo b > folder/b")
    said = common.call("fetch", job_id, tmp_path / "out").stderr
    assert (f"here: {tmp_path}/out/folder." in said, "file (A folder here has its name)" in said) == (True, True)
    common.call("fetch", job_id, tmp_path / "out", "--overwrite")
    assert texts(tmp_path) == {"out/file/mine": "mine", "out/folder/b": "b\n"}


def test_it_takes_paths_and_brings_what_their_links_lead_to(common, tmp_path):
    job_id = run(
        common, "mkdir -p ck plots/a; for f in ck/1 ck/2 plots/a/p other; do echo $f > $f; done; ln -s ck/2 best"
    )
    assert common.json("fetch", job_id, tmp_path, "best", "./plots/") == [
        str(tmp_path / name) for name in ("best", "ck/2", "plots/a/p")
    ]
    linked = run(common, "mkdir e1; touch e1/a e1/b; ln -s e1 last")
    assert common.json("fetch", linked, tmp_path, "last/a") == [str(tmp_path / name) for name in ("e1/a", "last")]
    assert 'has no "p". Did you mean "plots/a/p"?' in common.refused("fetch", job_id, tmp_path / "none", "other", "p")
    assert "is not in the output" in common.refused("fetch", job_id, tmp_path / "none", "../log")
    assert not (tmp_path / "none").exists()


def test_a_sweeps_jobs_each_get_a_folder_and_the_best_can_come_alone(common, tmp_path):
    line = """echo {x} > $DEQUE_OUTPUT/x; echo '{"metrics": {"loss": {x}}}' >> $DEQUE_REPORTS; [ {x} != 1 ]"""
    sweep = client_of(common).submit(line, sweep={"x": [3, 2, 1]}).wait()
    common("fetch", sweep.id, tmp_path / "all")
    assert texts(tmp_path / "all") == {f"{job.id}/x": f"{x}\n" for job, x in zip(sweep, (3, 2, 1), strict=True)}
    sweep.fetch(tmp_path / "best", best=True)
    assert texts(tmp_path / "best") == {"x": "2\n"}
    assert "Only a sweep has a best job" in common.refused("fetch", sweep[0].id, tmp_path, "--best")


def test_it_fetches_into_the_output_itself_and_changes_nothing(common, tmp_path):
    job_id = run(common, "echo a > a; ln -s $DEQUE_OUTPUT/a last", "--output", tmp_path)
    common("fetch", job_id, tmp_path)
    assert (sorted(os.listdir(tmp_path)), os.readlink(tmp_path / "last")) == (["a", "last"], f"{tmp_path}/a")


class Watched(Connection):
    """Notes which files are asked for, and can break the line in the middle of them."""

    def __init__(self, deque):
        super().__init__()
        self.url, self.home, self.asked, self.breaks_after = None, str(deque.home), [], None

    def open(self, method, path, body=None, **settings):
        response = super().open(method, path, body, **settings)
        if path.endswith("/files"):
            self.asked.append([(offset, size) for _, offset, size, _ in body["files"]])
            if self.breaks_after:
                response.stream, self.breaks_after = io.BytesIO(response.stream.read(self.breaks_after)), None
        return response


@pytest.mark.slow
def test_ten_thousand_files_come_in_one_stream_and_not_a_second_time(common, tmp_path):
    job_id, connection = run(common, "seq 10000 | split -l 1 -a 4"), Watched(common)
    for _ in range(2):
        assert len(fetch(connection, job_id, str(tmp_path)).paths) == 10_000
    assert (list(map(len, connection.asked)), len(set(texts(tmp_path).values()))) == ([10_000], 10_000)


def test_a_broken_fetch_goes_on_from_where_it_was(common, tmp_path):
    job_id, connection = run(common, "head -c 5M /dev/urandom > big; sha256sum big"), Watched(common)
    connection.breaks_after = 7 * 2**19
    fetch(connection, job_id, str(tmp_path))
    ([(first, _)], [(second, _)]) = connection.asked
    assert (first, 3 * 2**20 < second <= 7 * 2**19) == (0, True)
    assert f"{hashlib.sha256((tmp_path / 'big').read_bytes()).hexdigest()}  big\n" == common.log(job_id)
    assert os.listdir(tmp_path) == ["big"]
