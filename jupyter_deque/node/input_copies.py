"""usage: STORE KEY FOLDER. A task's step, on a node that doesn't see its inputs. Standard library only."""

import os
import sys

from jupyter_deque.content.checkout import check_out, copied
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import why
from jupyter_deque.content.store import ContentStore


def main() -> None:
    """They are copies, so that a job that writes in one doesn't spoil the next job's."""
    store, key, folder = sys.argv[1:]
    try:
        os.makedirs(folder, exist_ok=True)
        check_out(folder, ContentStore(store).tree(key), copied, Digests(), synced=False)
    except (OSError, ValueError) as error:
        sys.exit(f"Could not copy its inputs: {why(error)[:500]}.")
