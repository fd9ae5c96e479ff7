"""One small detached process per task, which outlives the controller.

It uses the standard library alone, and little of that, to stay small.
"""
