"""How a client starts a personal controller on demand."""

import sys

from jupyter_deque.controller.app import serve

sys.exit(serve(None))
