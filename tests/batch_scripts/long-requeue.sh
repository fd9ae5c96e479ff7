#!/bin/bash
#SBATCH --time=2 --signal=B:USR1@90 --open-mode=append
echo "start ${SLURM_RESTART_COUNT:-0}"
[ -z "$SLURM_RESTART_COUNT" ] || exit 0
trap 'scontrol requeue $SLURM_JOB_ID' USR1
sleep 600 &
wait
