"""The controller's side of the gateway: its ports, its process, and who may sign in to an app."""
