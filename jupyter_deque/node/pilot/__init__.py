"""What runs on a Slurm cluster: a program on its login node, and pilots, which are batch jobs that run an agent."""
