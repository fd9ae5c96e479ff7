#!/bin/bash
#SBATCH -N1 -n2 --gres=gpu:2 --mem-per-cpu=100
for part in a b; do
    srun --exclusive -n1 --gres=gpu:1 sh -c "echo \$CUDA_VISIBLE_DEVICES >$part.gpu
        until [ -s a.gpu ] && [ -s b.gpu ]; do sleep 0.1; done" &
done
wait
sort a.gpu b.gpu
rm a.gpu b.gpu
