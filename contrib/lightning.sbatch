#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=4 --gres=gpu:4 --cpus-per-task=8 --mem=256G
# Lightning reads Slurm's variables itself. Give the Trainer num_nodes=2 and devices=4, as above.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" gpuwrap -- python train.py "$@"
