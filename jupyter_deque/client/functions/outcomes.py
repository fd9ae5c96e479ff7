"""What a worker sends back, as a result, an exception or printed text."""

import codecs
import pickle
import sys
from concurrent.futures import InvalidStateError
from contextlib import suppress

from jupyter_deque.client.functions.backlog import Call, fail
from jupyter_deque.model.errors import DequeError
from jupyter_deque.payload import calls
from jupyter_deque.payload.function_runner import RETURNED

LONGEST_LINE_CHARS = 10_000


class RemoteTraceback(Exception):
    """The cause of each exception that a call has raised, so that Python prints where that was."""


class RemoteError(DequeError):
    """Stands for an exception, or a result, that could not be rebuilt here."""


def error_of(data: bytes, job_id: int) -> BaseException:
    text, line, packed = pickle.loads(data)
    error: BaseException = RemoteError(line)
    with suppress(Exception):  # such as one from a library that only the job has
        error = calls.unpack(packed)[0] if packed else error
    object.__setattr__(error, "__cause__", RemoteTraceback(f"in job {job_id}\n{text.rstrip()}"))  # it may be frozen
    return error


def settle(call: Call, how: bytes, data: bytes, job_id: int) -> None:
    if how != RETURNED:
        fail([call], error_of(data, job_id))
        return
    try:
        value = calls.unpack(data)[0]
    except Exception as cause:  # unpickling runs the object's own code
        error = RemoteError(f"The call's result cannot be loaded here: {cause}. Return plain data.")
        error.__cause__ = cause
        fail([call], error)
        return
    with suppress(InvalidStateError):  # the executor has broken meanwhile
        call.future.set_result(value)


class Printer:
    """Writes whole lines, so that those of two workers don't mix."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.held = ""

    def write(self, data: bytes) -> None:
        text = self.held + self._decoder.decode(data)
        end = len(text) if len(text) > LONGEST_LINE_CHARS else max(text.rfind("\n"), text.rfind("\r")) + 1
        self.held = text[:end]
        self.flush()
        self.held = text[end:]

    def flush(self) -> None:
        text, self.held = self.held, ""
        stream = getattr(sys, self._stream)
        if text and stream:
            with suppress(OSError, ValueError):  # it is closed. The job's log has the text
                stream.write(text)
                stream.flush()
