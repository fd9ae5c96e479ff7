"""The Jupyter server extension: the panel's way to the controller."""
