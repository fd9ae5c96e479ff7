"""usage: start.py COMMAND [ARGS...]. Runs one of Slurm's commands in any Python, with or without Deque installed."""

import os
import sys

if __name__ == "__main__":
    if sys.hexversion < 0x030A0000:
        sys.exit(sys.argv[1] + ": error: this needs a python3 of 3.10 or newer. Use a newer image.")
    if (above := os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))) not in sys.path:
        sys.path.insert(0, above)
    from jupyter_deque.slurm.main import main

    sys.exit(main(sys.argv[1], sys.argv[2:]))
