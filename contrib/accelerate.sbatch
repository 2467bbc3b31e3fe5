#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --gres=gpu:4 --cpus-per-task=32 --mem=256G
# One launcher on each node. Its machine's rank is known only there, so a shell on the node fills it in.
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
# shellcheck disable=SC2016
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" sh -c 'exec gpuwrap -- accelerate launch --machine_rank="$SLURM_NODEID" "$@"' sh \
	--multi_gpu --num_machines="$SLURM_JOB_NUM_NODES" --num_processes=$((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE)) \
	--main_process_ip="$first_node" --main_process_port=$((20000 + SLURM_JOB_ID % 10000)) \
	train.py "$@"
