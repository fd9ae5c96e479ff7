#!/bin/bash
#SBATCH --nodes=2
#SBATCH --gres=gpu:2
echo once >>runs.txt
facts
srun facts | sort
