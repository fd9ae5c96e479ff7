"""Runs a job's code as it was submitted, in a folder that has changed since. It has the job's own rights.

Standard library only, so that it starts quickly.
"""
