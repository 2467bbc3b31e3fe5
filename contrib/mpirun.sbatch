#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=4 --gres=gpu:4 --cpus-per-task=8 --mem=256G
# gpuwrap goes inside mpirun. Leave out --torch-distributed for a program that calls MPI itself.
# Open MPI would bind each rank to one core. With exec, mpirun gets the signal of a cancel.
exec mpirun --bind-to none gpuwrap --torch-distributed -- python train.py "$@"
