#!/bin/bash
#SBATCH -N1 -n12 --overcommit
srun printenv SLURM_LOCALID | sort -n | xargs
