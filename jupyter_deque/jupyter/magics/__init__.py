"""`%deque` and `%%deque`."""
