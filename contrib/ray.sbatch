#!/bin/bash
#SBATCH --nodes=4 --ntasks-per-node=1 --gres=gpu:4 --cpus-per-task=32 --mem=256G
# A Ray node on each Slurm node. The driver runs once, and calls a plain ray.init().
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" gpuwrap --ray -- python driver.py "$@"
