"""The content store: files by digest, trees of them, and their way between hosts.

Standard library only, for Python 3.10 and later, so that a pod can run it. Call it with the files' owner's rights.
"""
