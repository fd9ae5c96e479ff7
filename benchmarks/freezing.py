"""What storing a job's code adds to a submission, beside the same submission with --live."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support import Deque

ROUNDS = 15
FILES = 2000
HOME_FILES = 1_000_000


def timed(deque: Deque, folder: Path, *flags: str, **env: str) -> float:
    began = time.perf_counter()
    deque("submit", "--hold", *flags, "train.py", cwd=folder, env=env)
    return (time.perf_counter() - began) * 1000


def compare(what: str, deque: Deque, folder: Path, between=lambda: None, **env: str) -> None:
    live, frozen = [], []
    for _ in range(ROUNDS):
        between()
        time.sleep(0.05)
        frozen.append(timed(deque, folder, **env))
        live.append(timed(deque, folder, "--live", **env))
    more = statistics.median(frozen) - statistics.median(live)
    print(f"{what}: {more:+.0f} ms on {statistics.median(live):.0f} ms; the first took {frozen[0]:.0f} ms")


def repository(folder: Path) -> Path:
    for number in range(FILES):
        (path := folder / f"src/part{number % 100}/module{number}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"NUMBER = {number}\n" * 200)
    (folder / "train.py").write_text("print(1)")
    (folder / ".gitignore").write_text("*.pt\n")
    git = ["git", "-C", folder, "-c", "user.name=b", "-c", "user.email=b@example.org"]
    time.sleep(2)  # git reads each file again for as long as it is no older than the index
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    return folder


def home(folder: Path) -> Path:
    for number in range(HOME_FILES // 1000):
        (images := folder / f"data/class{number}").mkdir(parents=True)
        for image in range(1000):
            open(f"{images}/{image}.png", "w").close()
    (folder / "train.py").write_text("print(1)")
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        deque = Deque(scratch).serve()
        try:
            project = repository(deque.work)
            compare("an unchanged repository", deque, project)
            compare("with new results", deque, project, lambda: (project / f"{time.time_ns()}.pt").touch())
            compare("with an edit", deque, project, lambda: (project / "train.py").write_text(f"{time.time_ns()}"))
            compare("a home", deque, folder := home(Path(scratch, "user")), HOME=str(folder))
        finally:
            deque.close()


if __name__ == "__main__":
    main()
