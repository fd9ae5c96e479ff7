#!/bin/bash
#SBATCH -n 2 -N 1 --mem-per-cpu=300M
facts
srun facts | sort
