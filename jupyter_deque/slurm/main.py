"""Finds the command and runs it. Each is a module of its name, with a `main`."""

import importlib
import os
import sys

from jupyter_deque.model.credentials import JOB_TOKEN_FILE
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import printable


def main(command: str, words: list[str]) -> int:
    is_step = command == "srun" and JOB_TOKEN_FILE in os.environ
    module = importlib.import_module("jupyter_deque.payload.srun" if is_step else f"jupyter_deque.slurm.{command}")
    try:
        code = int(module.main(words) or 0)
        sys.stdout.flush()
    except (DequeError, ValueError) as error:  # which is how `payload.slurm` refuses a value
        print(f"{command}: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:  # to read a job's requirements or project, say
        print(f"{command}: error: this image lacks {error.name}. Add that, or run this outside it.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `squeue | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code
