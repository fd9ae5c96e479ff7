"""Pure functions from a job and its placement to the tasks that run it."""
