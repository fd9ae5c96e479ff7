#!/bin/bash
#SBATCH -N 2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH -c 2
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
srun facts | sort
