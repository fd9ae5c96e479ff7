#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --time=1 -o /dev/null
srun bash -c 'trap "sleep 1; touch saved-$SLURM_PROCID; exit 0" TERM; while :; do sleep 0.1; done'
