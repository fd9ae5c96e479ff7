#!/bin/bash
#SBATCH --ntasks=4 --ntasks-per-node=2 --gpus-per-task=1
facts
srun facts | sort
