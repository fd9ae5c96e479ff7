#!/bin/bash
#SBATCH --ntasks=16
facts
srun printenv SLURM_PROCID | sort -n | xargs
