"""The loop: observe, plan, store, assign."""
