#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
srun --overlap sh -c 'touch watching-$SLURM_PROCID; exec sleep 600' &
until [ -e watching-0 ] && [ -e watching-1 ]; do sleep 0.1; done
srun --overlap printenv SLURM_STEP_ID
kill $!
wait $!
echo "the watcher ended with $?"
