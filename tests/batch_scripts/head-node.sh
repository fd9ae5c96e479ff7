#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1
nodes=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
head=$(srun --nodes=1 --ntasks=1 -w "${nodes[0]}" hostname)
[ "$head" = "$(hostname)" ] && echo "the script runs on the first"
srun -N1 -n1 -w "${nodes[1]}" facts
srun -N1 -n1 --exclude "${nodes[0]}" facts
srun -N1 -n1 --relative 1 facts
