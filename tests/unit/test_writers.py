"""Whether a flow's job may read a file that several have written in their folder."""

import pytest

from jupyter_deque.payload.site.deque_writers import Writers

# Each job's step, and the steps before it. 3 and 4 are a sweep's, and 9 is the resumed run's own of step 5.
JOBS = {2: (2, []), 3: ("s3", [2]), 4: ("s3", [2]), 5: (5, [2]), 6: (6, [2, "s3"]), 7: (7, [2, "s3", 6]), 9: (9, [2])}


@pytest.mark.parametrize(
    ("events", "reader", "is_refused"),
    [
        pytest.param("3=a 4=b", 6, True, id="a sweep's jobs"),
        pytest.param("3=a 4=b 3=c", 7, True, id="further back"),
        pytest.param("3=a 4=b", 3, True, id="its own file"),
        pytest.param("3=a 4=b", 4, False, id="its own is the last"),
        pytest.param("3=a 4=a", 6, False, id="the same bytes"),
        pytest.param("2=a 5=b", 3, True, id="another branch replaced its input"),
        pytest.param("2=a 3=b", 6, False, id="one after the other"),
        pytest.param("3=a 4=b 6=c", 7, False, id="a later step wrote it anew"),
        pytest.param("3=a 4? 4=ab", 6, False, id="one added to what it read"),
        pytest.param("3? 4? 3=a 4=b", 6, True, id="both added to the same"),
        pytest.param("2=a 5=b", 9, False, id="a resume goes on from its own file"),
        pytest.param("3=a 4=b 3. 4.", 6, True, id="after their ends"),
        pytest.param("3=a 4=b 3. 4. 0=mine", 6, False, id="the user has chosen since"),
    ],
)
def test_a_file_that_a_parallel_job_replaced_is_refused(tmp_path, events, reader, is_refused):
    path, shared = tmp_path / "model.pt", {"root": str(tmp_path), "notes": f"{tmp_path}/.notes", "watched": []}
    jobs = {
        job: Writers(
            shared
            | {"job": job, "step": step, "follows": follows, "run": 8 if job > 8 else 1}
            | {"written": f"{tmp_path}/.{job}"}
        )
        for job, (step, follows) in JOBS.items()
    }
    for event in events.split():
        job = jobs.get(int(event[0]))
        if event[1] == "?":
            job.before_reading(str(path))
        elif event[1] == ".":
            job.leave()
        else:
            if job:
                job.before_writing(str(path))
            path.write_text(event[2:])
    assert bool(jobs[reader].before_reading(str(path))) is is_refused
