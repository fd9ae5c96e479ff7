#!/bin/bash
#SBATCH --gres=gpu:v100-32gb:1
facts
srun facts
