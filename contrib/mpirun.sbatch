#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=4 --gres=gpu:4 --cpus-per-task=8 --mem=256G
# gpuwrap goes inside mpirun. Leave out --torch-distributed for a program that calls MPI itself.
mpirun gpuwrap --torch-distributed -- python train.py "$@"
