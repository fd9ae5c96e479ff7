#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
echo "for all" | srun cat
echo "for one" | srun --input=1 -l cat
srun --input=none cat <old.txt
srun -i old.txt cat
srun -N1 -n1 bash <<'END'
echo "from a here-document, in task $SLURM_PROCID"
END
