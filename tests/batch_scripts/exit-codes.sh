#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
srun sh -c 'exit $SLURM_PROCID'
echo "the highest: $?"
srun -n1 -N1 sh -c 'kill -9 $$'
echo "a signal: $?"
srun -n1 -N1 no-such-program
echo "not found: $?"
srun -n1 -N1 ./old.txt
echo "no program: $?"
srun -n 99 true
echo "too many: $?"
srun -N 3 true
echo "too wide: $?"
srun --no-such-option true 2>/dev/null
echo "no option: $?"
