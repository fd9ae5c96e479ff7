"""The line to a pod's first process: orders go in, and news comes out."""

from pydantic import ConfigDict

from jupyter_deque.backends.file_client import OpenFileServer, request
from jupyter_deque.backends.folders import Folder, with_calls
from jupyter_deque.backends.kubernetes.program import Program
from jupyter_deque.model.base import Model
from jupyter_deque.model.job import Peer
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.pod.host import SILENCE_S
from jupyter_deque.protocol.tasks import PROGRAM_IN_CONTAINER, Result, Use
from jupyter_deque.transport.messages import MessageStream


class PodOrder(Model):
    time_limit_s: float | None = None
    stop: bool = False
    inputs: dict[str, str] | None = None
    secrets: dict[str, str] | None = None
    """They come this way so that the cluster never stores them."""
    peers: list[Peer] | None = None
    leave: bool = False
    keep_files: bool | None = None
    """On the pool's volume, since not all have come back."""


class News(Model):
    """As it goes, and as its termination message."""

    model_config = ConfigDict(extra="ignore")
    started_at: float | None = None
    result: Result | None = None
    log_bytes: int = 0
    use: Use | None = None
    reports: str = ""
    collected: bool = False


async def attend(program: Program, open_file_server: OpenFileServer) -> tuple[MessageStream, bool]:
    """The line, and whether the pod's task has started."""
    there = Folder(open_file_server, "", JobFiles(""))
    await with_calls(lambda calls: calls.put_file(there, program.code, f"{PROGRAM_IN_CONTAINER}.zip"))
    answer = await request(channel := await open_file_server(), "attend")
    return await MessageStream.over(channel, SILENCE_S), answer["started"]
