"""The files that people write: YAML, batch scripts, notebooks and traces."""
