#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
srun -K sh -c '[ $SLURM_PROCID = 1 ] || { touch up; exec sleep 600; }; until [ -e up ]; do sleep 0.1; done; exit 3'
echo "ended with $?"
