"""The Python API, and the one way from above to the controller."""
