"""The messages of the API, of agents and of tasks."""
