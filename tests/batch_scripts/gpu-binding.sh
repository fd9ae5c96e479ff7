#!/bin/bash
#SBATCH -N1 -n2 --gres=gpu:2
srun -l printenv CUDA_VISIBLE_DEVICES | sort
for binding in single:1 per_task:1 map_gpu:1,0; do
    srun -l --gpu-bind=$binding printenv CUDA_VISIBLE_DEVICES | sort
done
srun -l --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES | sort
