#!/bin/bash
#SBATCH --gpus=2 --cpus-per-gpu=2 --mem-per-gpu=512 --nodes=1
facts
