"""What stands in for Slurm on the nodes of a job that was written for it. The standard library alone."""
