"""`Executor`: calls of Python functions, in jobs that stay warm."""
