#!/bin/bash
#SBATCH --chdir=logs --input=../old.txt -o here.out
basename "$PWD"
cat
mkdir inner
srun --chdir=inner sh -c 'basename "$(pwd -P)"'
cd inner && umask 077 && srun sh -c 'basename "$(pwd -P)"; umask'
