#!/bin/bash
#SBATCH -N2 --ntasks-per-node=3
srun -m cyclic facts | sort
