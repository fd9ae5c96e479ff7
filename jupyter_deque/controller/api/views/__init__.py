"""The controller's state as the API shows it."""
