"""`python -m jupyter_deque` is the `deque` command."""

import sys

from jupyter_deque.cli.main import main

sys.exit(main())
