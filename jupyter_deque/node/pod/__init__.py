"""What runs as a pod's first process. Standard library only, for Python 3.10 and later."""
