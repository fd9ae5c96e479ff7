#!/bin/bash
#SBATCH -J named
#SBATCH --output=logs/%x-%j.out
#SBATCH --error=logs/%x-%8j-%u-%%.err
echo out
echo error >&2
srun sh -c 'echo task out; echo task error >&2'
