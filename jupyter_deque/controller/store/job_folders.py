"""Where the controller keeps each job's log and output."""

from dataclasses import dataclass
from pathlib import Path

from jupyter_deque.node.job_folder import JobFolder
from jupyter_deque.protocol.tasks import Place


def place_of(job_id: int) -> Place:
    return Place("jobs", str(job_id))


@dataclass(frozen=True)
class JobFolders:
    home: Path
    store_id: str

    def of(self, job_id: int) -> JobFolder:
        return JobFolder(self.home, self.store_id, place_of(job_id))
