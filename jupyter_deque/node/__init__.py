"""One host: what it has, and the tasks on it. Linux-only calls stay in here."""
