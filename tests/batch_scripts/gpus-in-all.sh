#!/bin/bash
#SBATCH -N2 -G4 --ntasks-per-node=1
srun facts | sort
