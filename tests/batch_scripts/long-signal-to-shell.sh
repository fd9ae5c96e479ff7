#!/bin/bash
#SBATCH --time=2 --signal=B:USR1@90
trap 'echo "the shell got it"; exit 0' USR1
srun bash -c 'trap "echo the task got it" USR1; while :; do sleep 0.1; done' &
wait
