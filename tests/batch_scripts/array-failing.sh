#!/bin/bash
#SBATCH -a 0,2 -o part-%a.txt
sed -n "$((SLURM_ARRAY_TASK_ID + 1))p" old.txt
exit "$SLURM_ARRAY_TASK_ID"
