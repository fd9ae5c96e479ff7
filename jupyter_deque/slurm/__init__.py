"""Slurm's commands, answered by Deque. They run in images too, so they use the standard library alone."""
