"""`deque deploy`: a whole team's Deque in a cloud account."""
