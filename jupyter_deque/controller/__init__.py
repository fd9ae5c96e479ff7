"""The process that owns the state and makes every decision."""
