#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
srun bash -c 'trap "echo saved; exit 0" USR1; touch up-$SLURM_PROCID; while :; do sleep 0.1; done 2>/dev/null' &
until [ -e up-0 ] && [ -e up-1 ]; do sleep 0.1; done
kill -USR1 $!
wait $!
echo "ended with $?"
