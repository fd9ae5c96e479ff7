#!/bin/bash
#SBATCH -n2 -N1
set -e
srun sh -c 'exit 7'
echo "not reached"
