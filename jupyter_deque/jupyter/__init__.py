"""The Jupyter server extension: the panel's door to the controller."""
