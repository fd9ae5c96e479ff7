"""The `deque` command. It imports almost nothing until a subcommand needs it."""
