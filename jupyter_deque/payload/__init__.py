"""What runs inside a job, in the job's own Python. It imports nothing else of Deque's."""
