#!/bin/bash
#SBATCH -n1
seq 300000 | gzip -n >in.gz
srun cat <in.gz | cmp - in.gz && echo same
rm in.gz
