"""Specs, jobs, queues, nodes, units and outside formats. No I/O."""
