"""What a replica runs, and how its host watches that. Each `*_app` module starts one kind on `$DEQUE_SOCKET`."""
