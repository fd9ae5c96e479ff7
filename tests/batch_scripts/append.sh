#!/bin/bash
#SBATCH -o old.txt --open-mode=append
echo added
srun -o step.txt echo first
srun -o step.txt echo second
