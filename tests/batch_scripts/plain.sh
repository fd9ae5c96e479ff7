#!/bin/bash
#SBATCH --job-name=plain --time=5 --account=physics
facts
echo "to the errors" >&2
echo "$SLURM_JOB_NAME in $(basename "$SLURM_SUBMIT_DIR") with $*"
