#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=4 --gpus-per-task=1 --cpus-per-task=8 --mem=128G
# One traced task for each GPU. Afterwards: gpuwrap report JOBID
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" gpuwrap --torch-distributed -- python train.py "$@"
