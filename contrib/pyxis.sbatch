#!/bin/bash
#SBATCH --gres=gpu:1 --cpus-per-task=8 --mem=64G
# gpuwrap goes inside, where share/gpuwrap/enroot.fstab mounts it; see docs/containers.md.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --container-image="$1" --container-mount-home \
	/opt/gpuwrap/bin/gpuwrap -- python train.py
