#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
srun -n1 facts
srun -n3 facts | sort
srun -N2 -n2 --ntasks-per-node=1 facts | sort
srun --ntasks-per-node=1 facts | sort
