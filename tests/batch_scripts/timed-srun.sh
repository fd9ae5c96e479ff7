#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=2
#SBATCH --mem=1G
TIMEFORMAT=timed
time srun python3 -c 'open("model.txt", "w").write("trained")'
echo finished
facts
