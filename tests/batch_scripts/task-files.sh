#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 -o /dev/null
srun --unbuffered --output %j_%t_log.out --error %j_%t_log.err sh -c 'echo out $SLURM_PROCID; echo err $SLURM_NODEID >&2'
srun -o 'step-%J-%s-%n-%2t.txt' sh -c 'echo out; echo err >&2'
srun -o none echo unseen >none.txt
