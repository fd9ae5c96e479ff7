#!/bin/bash
#SBATCH -n2 -N1 --mem-per-cpu=100
for part in 1 2 3 4; do
    srun --exact -n1 -c2 sh -c 'mkdir busy && sleep 0.2 && rmdir busy && echo alone' &
done
wait
