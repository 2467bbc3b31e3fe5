#!/bin/bash
#SBATCH --gres=gpu:4 --cpus-per-task=32 --mem=256G
# Forked workers are not traced, so vLLM is told to spawn them. Loading a model
# outlasts the first window; take one under load with: gpuwrap capture JOBID
export VLLM_WORKER_MULTIPROC_METHOD=spawn
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" gpuwrap -- vllm serve "$1" --tensor-parallel-size 4
