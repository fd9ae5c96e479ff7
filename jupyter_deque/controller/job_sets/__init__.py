"""Stored rows that own jobs. Sweeps are one kind."""
