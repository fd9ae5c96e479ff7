"""Gathers a submitter's files and environment, with their own rights."""
