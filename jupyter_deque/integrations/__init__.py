"""Callbacks that pass a training library's metrics to `report`. Each imports its library."""
