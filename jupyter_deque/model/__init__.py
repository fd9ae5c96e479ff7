"""Specs, jobs, job sets, queues, nodes and units. No I/O."""
