"""sbatch's options and `#SBATCH` lines, as part of a spec. They keep Slurm's own meanings and units."""
