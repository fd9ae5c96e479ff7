"""Telling people what became of their jobs, by e-mail and webhook."""
