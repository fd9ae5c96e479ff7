"""Schedules: their times, their rule, and the submitting of their runs."""
