"""Who goes next, and why the others wait. No I/O and no clock."""
