"""What a rented machine runs: the ordinary agent, with accounts on demand, spot notices and the bucket."""
