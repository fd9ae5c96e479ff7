#!/bin/bash
#SBATCH -N2 -n12 --ntasks-per-node=6
srun --label printf 'one\ntwo\n' | sort
srun -n1 -N1 -l printf 'no end'
