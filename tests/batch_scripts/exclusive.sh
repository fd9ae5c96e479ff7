#!/bin/bash
#SBATCH --exclusive --gres=gpu:1
facts
