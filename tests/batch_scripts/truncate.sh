#!/bin/bash
#SBATCH -o old.txt
echo replaced
srun -o step.txt echo first
srun -o step.txt echo second
srun --open-mode=append -o step.txt echo third
