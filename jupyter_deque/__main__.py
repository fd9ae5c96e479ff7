"""`python -m jupyter_deque` is the `deque` command."""

from jupyter_deque.cli.main import script

script()
