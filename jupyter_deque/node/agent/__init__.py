"""`deque agent`: makes this host a node of a controller elsewhere."""
