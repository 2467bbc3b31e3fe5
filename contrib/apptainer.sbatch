#!/bin/bash
#SBATCH --gres=gpu:1 --cpus-per-task=8 --mem=64G
# gpuwrap goes outside, and binds what tracing needs. Leave out --containall, --pid and --net.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" gpuwrap -- apptainer exec --nv "$1" python train.py
