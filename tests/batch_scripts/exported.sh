#!/bin/bash
#SBATCH -N2 --export=ALL,FROM_DIRECTIVE=1
export SET=2 PATH=/nowhere:$PATH
unset FROM_SHELL
greet() { echo "hello $SLURM_PROCID"; }
export -f greet
srun bash -c 'echo "$(greet) $FROM_DIRECTIVE $SET ${FROM_SHELL-gone} ${PATH%%:*}"' | sort
srun -N1 --export=ALL,ONE=3 printenv ONE SET
srun -N1 --export=SET /bin/sh -c 'echo "$SET ${FROM_DIRECTIVE-gone}"'
