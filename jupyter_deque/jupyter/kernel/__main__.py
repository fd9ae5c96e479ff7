"""usage: python -m jupyter_deque.jupyter.kernel TEMPLATE CONNECTION_FILE [--r]"""

import sys

from jupyter_deque.jupyter.kernel.allocation import Allocation
from jupyter_deque.jupyter.kernel.gateway import Gateway

Gateway(Allocation(*sys.argv[1:3]), sys.argv[2], is_r="--r" in sys.argv[3:]).run()
