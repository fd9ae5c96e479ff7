#!/bin/bash
#SBATCH --exclude=node1
[ "$(hostname)" = node2 ] && echo "on the second"
