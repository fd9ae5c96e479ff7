"""Stored rows that own jobs. Sweeps and searches are kinds of them."""
