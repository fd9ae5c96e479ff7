#!/bin/bash
#SBATCH -n2 -N1
srun --wait=1 sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 600'
echo "ended with $?"
