#!/bin/bash
#SBATCH --export=NONE
echo "${FROM_SHELL-gone} $SLURM_EXPORT_ENV"
unset SLURM_EXPORT_ENV
SET=1 srun printenv SET
