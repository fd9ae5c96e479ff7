#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --time=2 --signal=USR1@90
trap 'echo "the shell got it"' USR1
srun bash -c 'trap "echo the task got it; exit 0" USR1; while :; do sleep 0.1; done 2>/dev/null'
