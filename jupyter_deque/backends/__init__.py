"""Where tasks run. Told which tasks should exist, a backend reports which do."""
