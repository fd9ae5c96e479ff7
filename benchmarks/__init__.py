"""Times Deque beside other job queues, in one run. See docs/performance.md."""
