"""Where elastic pools get their machines: one contract, and a file for each kind."""
