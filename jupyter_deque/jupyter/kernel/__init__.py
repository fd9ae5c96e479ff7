"""Templates as kernels: a local stand-in that Jupyter starts, and that relays to a kernel in a job."""
