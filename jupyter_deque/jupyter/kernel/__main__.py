"""usage: python -m jupyter_deque.jupyter.kernel TEMPLATE CONNECTION_FILE"""

import sys

from jupyter_deque.jupyter.kernel.allocation import Allocation

# The job is asked for first, so that its kernel starts while the rest of this one loads.
allocation = Allocation(*sys.argv[1:3])

from jupyter_deque.jupyter.kernel.gateway import Gateway  # noqa: E402

Gateway(allocation, sys.argv[2]).run()
